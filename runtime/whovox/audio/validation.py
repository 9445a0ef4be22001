"""Validates the dtype, shape and range of sample arrays, and scales them to floating point."""

import io
import math
import os

import numpy as np
from numpy.typing import NDArray

from whovox.audio.signatures import FILE_SIGNATURE
from whovox.errors import AudioError

MAX_CHANNELS = 64
# Float audio may exceed 1.0, but a peak 30 dB above it means integer samples stored as floats.
MAX_FLOAT_PEAK = 32

_DITHER_PEAK = 16
# A dtype's type code without its byte order -> (zero offset, full scale).
_SCALES = {
    "u1": (128, 2**7),
    "i1": (0, 2**7),
    "i2": (0, 2**15),
    "i4": (0, 2**31),
    "f2": (0, 1),
    "f4": (0, 1),
    "f8": (0, 1),
}


def validate_array(audio: object) -> np.ndarray:
    """Return `audio` as a plain array, or raise AudioError if it cannot be audio."""
    if not isinstance(audio, np.ndarray):
        raise AudioError(
            f"samples must be a NumPy array, not {type(audio).__name__}; {_get_remedy(audio)}"
        )
    if type(audio) is not np.ndarray and np.ma.is_masked(audio):
        raise AudioError("some of the samples are masked; replace them by zeros with .filled(0)")
    if audio.dtype.str[1:] not in _SCALES:
        raise AudioError(
            f"samples of dtype {audio.dtype} have no known full scale; "
            "convert them to int16, int32, float32 or float64"
        )
    if audio.ndim not in (1, 2) or (audio.ndim == 2 and not 1 <= audio.shape[1] <= MAX_CHANNELS):
        raise AudioError(
            f"an array of shape {audio.shape} cannot be audio; it must be (samples,) or "
            f"(samples, channels) with 1 to {MAX_CHANNELS} channels, so transpose it if its "
            "channels come first"
        )
    return np.asarray(audio)


def _get_remedy(audio: object) -> str:
    """Return the remedy for an `audio` argument that is not an array."""
    match audio:
        case str() | os.PathLike() | io.IOBase():
            return "push the blocks of whovox.audio.read_blocks(path)"
        case bytes() | bytearray() if FILE_SIGNATURE.match(audio):
            return "these are a file's bytes, so wrap them with io.BytesIO"
        case bytes() | bytearray() | memoryview():
            return "wrap raw 16-bit samples with numpy.frombuffer(data, numpy.int16)"
        case [np.ndarray(), int()] | [int(), np.ndarray()]:
            return "give the samples and the rate separately, as in (samples, rate=16000)"
        case [str() | os.PathLike(), *_]:
            return "give one path at a time, or to enroll as in enroll(name, *paths)"
        case [np.ndarray(), *_]:
            return "join the chunks with numpy.concatenate"
    return "convert it with numpy.asarray, with the dtype int16 if it holds 16-bit values"


def compute_peak(samples: np.ndarray) -> np.floating:
    """Return the maximum magnitude of float `samples`, or NaN. `max` is slower on short chunks."""
    if not samples.size:
        return np.float32(0)
    magnitudes = np.abs(samples).ravel()
    peak: np.floating = magnitudes[magnitudes.argmax()]
    return peak


def check_float_range(samples: np.ndarray) -> None:
    """Raise AudioError unless float `samples` are finite, and within MAX_FLOAT_PEAK."""
    peak = compute_peak(samples)
    if not math.isfinite(peak):
        raise AudioError("the samples include NaN or infinity; check the step that produced them")
    if peak > MAX_FLOAT_PEAK:
        raise AudioError(
            f"the float samples reach {peak:.5g}, and a float's full scale is 1; "
            "if they are 16-bit values, divide them by 32768"
        )


class Int32RangeValidator:
    """Rejects 16-bit values in int32 samples, which would all round to silence.

    Real int32 audio can be as quiet, so `update` raises only after `timeout_samples`. Dither and
    24-bit samples, whose lowest byte is zero, are accepted, as is all after one larger sample.
    """

    def __init__(self, timeout_samples: float) -> None:
        self._remaining_samples = timeout_samples
        self._peak = 0
        self._uses_lowest_byte = False

    def update(self, chunk: np.ndarray) -> None:
        """Add the range of `chunk`, and call `check_range` once the timeout has expired."""
        if self._peak > 2**15:
            return
        self._peak = max(self._peak, int(chunk.max(initial=0)), -int(chunk.min(initial=0)))
        self._uses_lowest_byte = self._uses_lowest_byte or bool((chunk & 0xFF).any())
        if self._is_16_bit():
            self._remaining_samples -= len(chunk)
        if self._remaining_samples <= 0:
            self.check_range()

    def check_range(self) -> None:
        """Raise AudioError if all samples so far are 16-bit values."""
        if self._is_16_bit():
            raise AudioError(
                f"the int32 samples reach only {self._peak}, and int32's full scale is 2**31; "
                "if they are 16-bit values, convert them with .astype(numpy.int16)"
            )

    def _is_16_bit(self) -> bool:
        return self._uses_lowest_byte and _DITHER_PEAK < self._peak <= 2**15


def scale_to_float(samples: np.ndarray) -> NDArray[np.float32]:
    """Return `samples` as C-contiguous float32 with a full scale of 1, without a needless copy."""
    zero_offset, full_scale = _SCALES[samples.dtype.str[1:]]
    scaled = np.ascontiguousarray(samples, np.float32)
    if zero_offset:
        scaled -= zero_offset
    if full_scale != 1:
        scaled *= 1 / full_scale
    return scaled
