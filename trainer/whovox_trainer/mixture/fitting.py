"""Compressive GMM estimation: validates the request, runs a solver and restores the units."""

import logging
from typing import Literal

import numpy as np
from threadpoolctl import threadpool_limits

from whovox_trainer.mixture import solvers
from whovox_trainer.mixture.atoms import AtomDictionary
from whovox_trainer.mixture.gmm import Mixture
from whovox_trainer.mixture.reweighting import reweight_mixture
from whovox_trainer.sketch import Sketch, SketchError
from whovox_trainer.workers import Progress, ignore_progress

type Method = Literal["auto", "omprc", "ompc", "split", "iht"]

SOLVERS = {
    "omprc": solvers.run_omprc,
    "ompc": solvers.run_ompc,
    "split": solvers.run_splitting,
    "iht": solvers.run_iht,
}
MAX_COMPONENT_COUNT = 2048
MAX_AUTO_OMPRC_COMPONENTS = 32  # Above this, "auto" selects splitting.
ADVISED_FREQUENCIES_PER_COORDINATE = 4  # The ratio m / (K n) below which `fit` logs a warning.
LOGGER_NAME = "whovox.mixture"


def fit(
    sketch: Sketch,
    component_count: int,
    *,
    method: Method = "auto",
    start_count: int = 1,
    reweight: bool = True,
    seed: int | np.random.Generator | None = 0,
    progress: Progress = ignore_progress,
) -> Mixture:
    """Return the mixture whose sketch is nearest to `sketch`, sorted by decreasing weight.

    Of `start_count` random starts, the one with the least residual energy is kept. `reweight`
    applies `reweight_mixture` afterwards, a step that is not in the paper.
    """
    method = resolve_method(method, component_count)
    _check_fit_arguments(sketch, component_count, start_count)
    dictionary, rng = AtomDictionary(sketch), np.random.default_rng(seed)
    # The matrix products are too small for threads, and their rounding may depend on the count.
    with threadpool_limits(1):
        candidates = (
            SOLVERS[method](initialisation, component_count, rng, progress)
            for initialisation in dictionary.generate_initialisations()
            for _ in range(1 if method == "split" else start_count)  # Splitting is deterministic.
        )
        mixture = min(candidates, key=dictionary.compute_residual_energy)
        if not mixture.weights.any():
            raise SketchError("no Gaussian correlates with the sketch; recreate it from more data")
        if reweight and method != "iht":
            mixture = reweight_mixture(dictionary, mixture)
    mixture = mixture[np.argsort(-mixture.weights, kind="stable")]
    centre, scales = sketch.frequencies.centre, sketch.frequencies.scales
    weights = mixture.weights / mixture.weights.sum()
    return Mixture(weights, centre + scales * mixture.means, scales**2 * mixture.variances)


def compute_unexplained_fraction(sketch: Sketch, mixture: Mixture) -> float:
    """Return the residual energy of `mixture` as a fraction of the squared norm of `sketch`."""
    dictionary = AtomDictionary(sketch)
    centre, scales = sketch.frequencies.centre, sketch.frequencies.scales
    means, variances = (mixture.means - centre) / scales, mixture.variances / scales**2
    residual_energy = dictionary.compute_residual_energy(Mixture(mixture.weights, means, variances))
    return residual_energy / float(np.square(dictionary.target).sum())


def resolve_method(method: Method, component_count: int) -> Method:
    """Validate `method`, and replace "auto" by the solver that suits `component_count`."""
    if method == "auto":
        return "omprc" if component_count <= MAX_AUTO_OMPRC_COMPONENTS else "split"
    if method not in SOLVERS:
        raise SketchError(f"method is {method!r}, expected one of auto, {', '.join(SOLVERS)}")
    return method


def check_component_count(component_count: int) -> None:
    """Raise SketchError unless `component_count` is from 1 to MAX_COMPONENT_COUNT."""
    if not 1 <= component_count <= MAX_COMPONENT_COUNT:
        raise SketchError(
            f"a fit takes 1 to {MAX_COMPONENT_COUNT:,} components, not {component_count:,}"
        )


def _check_fit_arguments(sketch: Sketch, component_count: int, start_count: int) -> None:
    size, feature_count = sketch.frequencies.standardised.shape
    check_component_count(component_count)
    if start_count < 1:
        raise SketchError(f"a fit takes at least 1 start, not {start_count}")
    if sketch.point_count < component_count:
        raise SketchError(
            f"the sketch has {sketch.point_count:,} points, too few for {component_count:,} "
            "components; add data to it"
        )
    advised_size = ADVISED_FREQUENCIES_PER_COORDINATE * component_count * feature_count
    remedy = f"fit fewer components, or create a sketch of at least {advised_size:,} frequencies"
    if size < component_count * feature_count:
        raise SketchError(
            f"{size:,} frequencies cannot determine {component_count:,} components; {remedy}"
        )
    if size < advised_size:
        logging.getLogger(LOGGER_NAME).warning(
            f"{size:,} frequencies may be too few for {component_count:,} components; {remedy}"
        )
