"""A base model: the trained part of a model, without enrolled speakers."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from whovox.errors import ModelError
from whovox.kernels.backend import is_encoder
from whovox.kernels.encoder.layout import DESCRIPTOR_WORDS, OUTPUT_CHANNELS
from whovox.kernels.parameters import SAMPLE_RATE, BaseParameters, get_frame_period
from whovox.storage.model_file import compute_fingerprint, encode_parameters, read_model_file

SHIPPED_BASE_DIRECTORY = Path(__file__).with_name("bases")
DEFAULT_BASE = "robust"

type BackendName = Literal["vq", "encoder"]


def find_base_file(source: str | os.PathLike[str]) -> Path:
    """Return the file of the shipped base that is named `source`, or else `source` as a path."""
    shipped_paths = {path.stem: path for path in SHIPPED_BASE_DIRECTORY.glob("*.wvx")}
    path = shipped_paths.get(source, Path(source)) if isinstance(source, str) else Path(source)
    if not path.exists():
        names = ", ".join(sorted(shipped_paths))
        raise ModelError(
            f"there is no file or base {source}; check the path, or name one of: {names}"
        )
    return path


@dataclass(frozen=True, eq=False)
class Base:
    """A front end, a backend and a score calibration.

    `parameters` must not change after construction. `notes` records how the base was trained.
    """

    parameters: BaseParameters = field(repr=False)
    notes: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def load(cls, source: Base | str | os.PathLike[str] = DEFAULT_BASE) -> Base:
        """Return a shipped base by name, the base of a model file, or `source` if it is a base."""
        if isinstance(source, Base):
            return source
        model_file = read_model_file(find_base_file(source))
        return cls(model_file.parameters, model_file.notes)

    def to_bytes(self) -> bytes:
        """Return the stored form of the parameters."""
        return encode_parameters(self.parameters)

    @cached_property
    def fingerprint(self) -> int:
        """The CRC-32 of the parameters. A speaker's template is valid only for one fingerprint."""
        return compute_fingerprint(self.parameters)

    @property
    def backend(self) -> BackendName:
        """The name of the kernel package that turns this base's features into scores."""
        return "encoder" if is_encoder(self.parameters) else "vq"

    @property
    def frame_seconds(self) -> float:
        """The duration of speech that one frame of the backend represents."""
        return get_frame_period(self.parameters) / SAMPLE_RATE

    def describe(self) -> dict[str, Any]:
        """Return the base's dimensions and notes as a JSON object."""
        parameters, frontend = self.parameters, self.parameters.frontend
        layer_widths = [
            parameters.weights[layer * DESCRIPTOR_WORDS + OUTPUT_CHANNELS]
            for layer in range(parameters.layer_count)
        ]
        dimensions: dict[BackendName, dict[str, Any]] = {
            "vq": {"k": parameters.vector_size},
            # K excludes the uncertainty dimension.
            "encoder": {"k": parameters.vector_size - 1, "layers": layer_widths},
        }
        return {
            "fingerprint": f"{self.fingerprint:08x}",
            "bytes": len(self.to_bytes()),
            **dimensions[self.backend],
            "bands": frontend.band_count,
            "frames_per_second": SAMPLE_RATE / frontend.hop_length,
            "labels_per_second": round(1 / self.frame_seconds, 2),
            "mean_normalisation": frontend.cmn_weight_q8 / 256,
            **self.notes,
        }
