"""The analytic gradient, against central finite differences."""

import numpy as np
import pytest

from whovox_trainer.transform.episodes import Episode
from whovox_trainer.transform.loss import TransformParameters, compute_loss_and_gradient


@pytest.mark.parametrize("name", TransformParameters._fields)
def test_gradient_matches_finite_difference(name):
    rng = np.random.default_rng(0)
    speaker_means = rng.normal(0, 0.5, (5, 1, 1, 6))
    frames = speaker_means + rng.normal(size=(5, 3, 20, 6))
    episode, background = Episode(frames[:, 0], frames[:, 1:]), np.full(256, 1 / 256)
    deviations = {(6, 3): 0.4, (256, 3): 1, (2, 256): 0.05, (): 1}  # by parameter shape
    parameters = TransformParameters(
        *(rng.normal(0, std, shape) for shape, std in deviations.items())
    )
    direction = rng.normal(size=getattr(parameters, name).shape)

    def compute_loss(step):
        perturbed = parameters._replace(**{name: getattr(parameters, name) + step * direction})
        return compute_loss_and_gradient(perturbed, episode, background)[0]

    gradient = getattr(compute_loss_and_gradient(parameters, episode, background)[1], name)
    expected = (compute_loss(1e-6) - compute_loss(-1e-6)) / 2e-6
    assert (gradient * direction).sum() == pytest.approx(expected, rel=1e-4)
