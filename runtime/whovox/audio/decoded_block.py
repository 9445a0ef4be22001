"""The output of the decoders, and their error for a corrupt file."""

from dataclasses import dataclass

import numpy as np

from whovox.errors import AudioError

BLOCK_LENGTH = 2**17  # samples per channel

# A sample rate with a (samples,) or (samples, channels) array, or a gap between two such arrays.
type DecodedBlock = tuple[int, np.ndarray] | Gap


@dataclass(frozen=True)
class Gap:
    """An interval in which a track has no samples."""

    seconds: float


def make_corrupt_error(detail: str) -> AudioError:
    """Return the error for a file that a decoder rejected because of `detail`."""
    return AudioError(
        f"the audio is corrupt or truncated ({detail.rstrip('.')}); copy or export it again"
    )
