"""The settings of a training run."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from whovox.kernels.parameters import MAX_EMBEDDING_SIZE, MAX_NAP_RANK
from whovox_trainer.augmentation.pipeline import AugmentationSources
from whovox_trainer.errors import TrainingError, check_limits
from whovox_trainer.features.frontend import FrontEnd
from whovox_trainer.features.projection import FEATURE_NAMES
from whovox_trainer.genetic_algorithm import GaConfig

# Feature selection by the GA, also exactly as in the paper; five linear transforms; and a network.
type Method = Literal["selected", "paper", "gradient", "lda", "pca", "ica", "ga", "encoder"]
type BaseKind = Literal["selected", "transformed", "encoder"]
type EncoderSize = Literal["small", "large"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One recipe and the same corpora give the same base. `of` applies a method's defaults."""

    method: Method = "selected"
    k: int = 16  # selected or transformed features, or the size of the embedding
    seed: int = 0
    runs: int = 10  # of the GA, each on its own group of speakers
    ga_config: GaConfig = field(default_factory=GaConfig)
    steps: int = 2500  # of gradient descent
    nap_rank: int = MAX_NAP_RANK  # nuisance directions that gradient descent learns
    size: EncoderSize = "small"  # of an encoder's layers
    teacher: str = "large"  # an encoder base, an ONNX file, or a directory of embeddings
    teacher_features: str | None = None  # an ONNX teacher's filterbank: wespeaker or 3d-speaker
    alterations: int = 2  # the most speeds at which an encoder makes new speakers of each speaker
    groups: int = 8  # of 16 speakers, in an encoder's batch
    front_end: FrontEnd = field(default_factory=FrontEnd)
    augmentation_sources: AugmentationSources = field(default_factory=AugmentationSources)

    def __post_init__(self) -> None:
        max_k_by_kind = {"selected": len(FEATURE_NAMES), "encoder": MAX_EMBEDDING_SIZE - 1}
        limits = {
            "k": (1, max_k_by_kind.get(self.kind, self.front_end.bands - 1)),
            "nap_rank": (0, MAX_NAP_RANK),
            "alterations": (0, 1000),
            "groups": (2, 64),
            "seed": (0, 2**63),
            "runs": (1, 1000),
            "steps": (1, 10**6),
        }
        check_limits(self, limits)
        if self.size not in ("small", "large"):
            raise TrainingError(f"size is {self.size!r}, and must be 'small' or 'large'")
        subsampling, delta_window = self.front_end.label_every, self.front_end.delta_window
        if self.kind != "encoder" and not delta_window:
            raise TrainingError("delta window is 0, and must be at least 1 for a codebook")
        if self.kind == "encoder" and (subsampling, delta_window) != (1, 0):
            raise TrainingError(
                f"label every is {subsampling} and delta window is {delta_window}; omit both, "
                "because an encoder takes every frame without deltas and halves the rate itself"
            )

    @classmethod
    def of(cls, method: Method = "selected", **overrides: Any) -> Recipe:
        """Return the defaults of `method`, with `overrides` of any nested or direct field."""
        settings = _METHOD_DEFAULTS.get(method, _METHOD_DEFAULTS["gradient"]) | overrides
        if settings.get("size") == "large":
            settings = settings | _LARGE_ENCODER_DEFAULTS | overrides
        nested_configs: dict[str, Any] = {}
        for name, config_type in (("front_end", FrontEnd), ("ga_config", GaConfig)):
            field_names = vars(config_type()).keys() & settings
            nested_configs[name] = config_type(**{key: settings.pop(key) for key in field_names})
        return cls(method=method, **nested_configs | settings)

    @property
    def kind(self) -> BaseKind:
        """Whether the base has a subset of the MFCC features, a linear transform, or a network."""
        if self.method == "encoder":
            return "encoder"
        return "selected" if self.method in ("selected", "paper") else "transformed"

    def create_rng(self, purpose: str, index: int = 0) -> np.random.Generator:
        """Return an independent generator, so that no stage changes another's random numbers.

        `purpose` is part of the seed: changing its text changes the trained base.
        """
        return np.random.default_rng([self.seed, index, *purpose.encode()])


_METHOD_DEFAULTS: dict[Method, dict[str, Any]] = {
    "selected": {},
    "paper": {
        "k": 10,
        "hop": 160,
        "delta_window": 2,
        "low_hz": 0,
        "high_hz": 8000,
        "floor_shift": 31,
        "mean_normalisation": 1,
        "cmn_shift": 7,  # This has the variance of an utterance's mean over about 256 frames.
    },
    "gradient": {"bands": 39},
    "encoder": {
        "k": 95,
        "steps": 10_000,
        "bands": 63,
        "high_hz": 7300,
        "floor_shift": 17,
        "delta_window": 0,
    },
}
_LARGE_ENCODER_DEFAULTS = {"k": 191}
