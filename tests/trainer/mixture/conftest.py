"""Synthetic estimation problems."""

import numpy as np
import pytest

from whovox_trainer.mixture.gmm import generate_random_mixture
from whovox_trainer.sketch import Sketch


@pytest.fixture
def create_problem():
    """Return a function that gives a random 6-dimensional mixture, its samples and their sketch."""

    def create_problem(seed, component_count=4, point_count=30_000):
        rng = np.random.default_rng(seed)
        mixture = generate_random_mixture(component_count, 6, rng)
        points, _ = mixture.sample(point_count, rng)
        return mixture, points, Sketch.create_for_points(points, 400, seed=seed).add_points(points)

    return create_problem
