"""Gaussian mixture models (GMMs) with diagonal covariances, estimated from sketches.

mixture = fit(sketch, 20)
mixture.compute_log_density(points)

`CompressiveGaussianMixture` is the scikit-learn interface, and needs the `report` extra.
"""

from typing import TYPE_CHECKING

from whovox_trainer.mixture.fitting import fit
from whovox_trainer.mixture.gmm import Mixture

if TYPE_CHECKING:
    from whovox_trainer.mixture.estimator import CompressiveGaussianMixture

__all__ = ["CompressiveGaussianMixture", "Mixture", "fit"]


def __getattr__(name: str) -> object:
    if name != "CompressiveGaussianMixture":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from whovox_trainer.mixture.estimator import CompressiveGaussianMixture

    return CompressiveGaussianMixture
