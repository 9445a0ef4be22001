"""Teachers: larger speaker models, whose embeddings of clean speech the encoder learns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from whovox.audio import SAMPLE_RATE, Samples
from whovox.base import Base, find_base_file
from whovox.speech_frames import extract_speech_frames
from whovox_trainer.cache import get_file_signature
from whovox_trainer.data.recording import Recording
from whovox_trainer.encoder.teacher_features import (
    TeacherFeatures,
    check_no_features,
    resolve_features,
)
from whovox_trainer.errors import TrainingError


@dataclass(frozen=True)
class Clip:
    """Speech from `recording`, of its real speaker or of an augmented one."""

    samples: Samples
    recording: Recording
    is_augmented: bool


@dataclass(frozen=True)
class Teacher:
    """An encoder base, an ONNX file, or a directory of embeddings.

    All fields enter the cache key.
    """

    source: str
    signature: object = None  # It changes when the file or the directory is modified.
    features: TeacherFeatures | None = None  # of an ONNX file

    @classmethod
    def load(cls, source: str, teacher_features: str | None = None) -> Self:
        """Return the teacher `source`, after checking that it loads and that its input is known.

        `teacher_features` names the filterbank of an ONNX file whose metadata does not.
        """
        if (path := Path(source).resolve()).is_dir():
            check_no_features(source, teacher_features)
            return cls(str(path), sorted(map(get_file_signature, path.rglob("*.npy"))))
        if path.suffix == ".wvx" or not (path.suffix or path.exists()):
            check_no_features(source, teacher_features)
            if (base := Base.load(source)).backend != "encoder":
                raise TrainingError(
                    f"the teacher {source} is a codebook base; give an encoder base"
                )
            return cls(str(find_base_file(source).resolve()), base.fingerprint)
        features = _read_onnx_features(str(path), teacher_features)
        return cls(str(path), get_file_signature(path), features)

    def embed_clips(self, clips: Sequence[Clip]) -> list[np.ndarray | None]:
        """Return each clip's embedding, or None where the teacher has none."""
        if self.features is not None:
            return [_embed_with_onnx(self.source, self.features, clip.samples) for clip in clips]
        if (path := Path(self.source)).is_dir():
            return [
                None if clip.is_augmented else _load_embedding(path, clip.recording)
                for clip in clips
            ]
        base = _load_base(self.source, self.signature)
        return [_embed_with_base(base, clip.samples) for clip in clips]


@cache
def _load_base(path: str, _signature: object) -> Base:
    return Base.load(path)


def _embed_with_base(base: Base, samples: Samples) -> np.ndarray | None:
    """Return the sum of the speech frames' embeddings, without the uncertainty dimension."""
    [frames] = extract_speech_frames(base, [samples])
    embedding: np.ndarray = frames.vectors[:, :-1].sum(axis=0, dtype=np.float32)
    return embedding if len(frames) else None


@cache
def _load_onnx_session(path: str) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # The trainer runs one job per core.
    try:
        return onnxruntime.InferenceSession(path, options)
    except Exception as error:  # onnxruntime's errors have no narrower base class.
        raise TrainingError(
            f"the teacher {path} cannot be loaded: {error}; "
            "give an ONNX file, an encoder base or a directory of embeddings"
        ) from error


def _read_onnx_features(path: str, requested: str | None) -> TeacherFeatures:
    """Return the features for the model's metadata and input shape, which must be supported."""
    session = _load_onnx_session(path)
    shapes = [model_input.shape for model_input in session.get_inputs()]
    metadata = session.get_modelmeta().custom_metadata_map
    takes_waveform = len(shapes) == 1 and len(shapes[0]) == 2
    takes_filterbank = len(shapes) == 1 and len(shapes[0]) == 3 and isinstance(shapes[0][2], int)
    # An unsupported framework, such as NeMo with its two inputs, is the more useful error.
    if takes_waveform or takes_filterbank or "framework" in metadata:
        features = resolve_features(path, metadata, requested, takes_waveform=takes_waveform)
        if takes_waveform or takes_filterbank:
            return features
    raise TrainingError(
        f"the teacher {path} takes {shapes}; it must take one input, "
        "of (batch, samples) or of (batch, frames, a fixed number of mel bands)"
    )


def _embed_with_onnx(path: str, features: TeacherFeatures, samples: Samples) -> np.ndarray:
    """Return the model's last output for the `features` of `samples`."""
    session = _load_onnx_session(path)
    [model_input] = session.get_inputs()
    band_count = model_input.shape[2] if features.window_type else None
    batch = features.compute_input(samples, band_count)[None]
    try:
        outputs = session.run(None, {model_input.name: batch})
    except Exception as error:  # as in `_load_onnx_session`
        raise TrainingError(
            f"the teacher {path} fails on {len(samples) / SAMPLE_RATE:.1f} s of speech: {error}; "
            "it must take float32 of any length"
        ) from error
    return _validate_embedding(outputs[-1], path)


def _load_embedding(directory: Path, recording: Recording) -> np.ndarray:
    """Load the file that matches the longest suffix of the recording's path, or the speaker's."""
    parts = recording.path.with_suffix(".npy").parts[1:]
    paths = [directory.joinpath(*parts[start:]) for start in range(len(parts))]
    # Speakers may share a bare file name, so the speaker's file takes precedence over it.
    for path in (*paths[:-1], directory / f"{recording.speaker}.npy", paths[-1]):
        if path.is_file():
            try:
                return _validate_embedding(np.load(path), path)
            except (ValueError, EOFError) as error:
                raise TrainingError(f"{path} is not a numeric array; save it again") from error
    raise TrainingError(
        f"{directory} has no embedding for {recording.path}; "
        f"add {Path(*parts[-2:])} or {recording.speaker}.npy"
    )


def _validate_embedding(values: np.ndarray, source: str | Path) -> np.ndarray:
    """Return `values` as a float32 vector, which must be finite and non-zero."""
    vector = np.ravel(values).astype(np.float32)
    if not (np.isfinite(vector).all() and vector.any()):
        raise TrainingError(f"{source} gives an embedding that is zero or not finite; replace it")
    return vector
