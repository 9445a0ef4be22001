"""The backend's output for each speech frame of a recording."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from whovox.audio import Samples
from whovox.base import Base
from whovox.kernels.frontend.bandwidth import PROBE_COUNT
from whovox.kernels.parameters import FRAME_LENGTH, get_frame_period
from whovox.kernels.recognition.recording import record_speech_frames
from whovox.kernels.state import State
from whovox.native.bindings import get_native_function


@dataclass(frozen=True, eq=False)
class SpeechFrames:
    """Contiguous arrays with one row per speech frame. Any slice can be scored as an utterance."""

    start_samples: np.ndarray  # The frame represents one frame period from this offset.
    codewords: np.ndarray  # uint8; zeros without a codebook
    vectors: np.ndarray  # int16 (frames, vector_size): projected features or frame embeddings
    peaks_q8: np.ndarray  # int32 (frames, PROBE_COUNT): the band peaks since the previous frame

    def __len__(self) -> int:
        return len(self.start_samples)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    @property
    def backend_columns(self) -> list[np.ndarray]:
        """The columns after `start_samples`, in the order in which the kernels take them."""
        return list(vars(self).values())[1:]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Return the frames of one or more `parts`, in order."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class FrameRecorder:
    """Collects the speech frames of one recording, in buffers that grow without a second copy."""

    def __init__(self, base: Base) -> None:
        self._base = base
        [self._no_frames] = extract_speech_frames(base, [np.empty(0, np.int16)])
        self._buffers = [bytearray() for _ in vars(self._no_frames)]
        self.restart_at(0)

    def restart_at(self, sample_offset: int) -> None:
        """Continue at `sample_offset`, with audio that is not contiguous with the previous."""
        self._state, self.sample_offset = State(), sample_offset

    def add_samples(self, samples: Samples) -> None:
        """Append the speech frames that the next `samples` complete."""
        [frames] = extract_speech_frames(self._base, [samples], self._state, self.sample_offset)
        for buffer, column in zip(self._buffers, vars(frames).values(), strict=True):
            buffer += column.tobytes()
        self.sample_offset += len(samples)

    @property
    def frames(self) -> SpeechFrames:
        """A view of all frames. No samples can be added while it exists."""
        pairs = zip(self._buffers, vars(self._no_frames).values(), strict=True)
        columns = (
            np.frombuffer(buffer, column.dtype).reshape(-1, *column.shape[1:])
            for buffer, column in pairs
        )
        return SpeechFrames(*columns)

    def copy_frames(self) -> SpeechFrames:
        """Return a copy of the frames so far."""
        return SpeechFrames.concatenate([self.frames])


def extract_speech_frames(
    base: Base, blocks: Iterable[Samples], state: State | None = None, block_offset: int = 0
) -> Iterator[SpeechFrames]:
    """Yield the speech frames that each of one recording's `blocks` completes.

    To continue a recording, pass its `state` and the number of samples so far as `block_offset`.
    """
    parameters, state = base.parameters, state or State()
    hop_length = parameters.frontend.hop_length
    # From the end of the newest frame to the start of the period around the centre of the deltas.
    latency = FRAME_LENGTH + 1 + parameters.frontend.delta_window * hop_length
    latency -= (FRAME_LENGTH - get_frame_period(parameters)) // 2
    latency += (parameters.frame_stride - 1) * hop_length // 2
    for block in blocks:
        max_row_count = len(block) // hop_length + 1
        outputs = (
            np.empty(max_row_count, np.int32),
            np.empty(max_row_count, np.uint8),
            np.empty((max_row_count, parameters.vector_size), np.int16),
            np.empty((max_row_count, PROBE_COUNT), np.int32),
        )
        record_frames = get_native_function(record_speech_frames)
        row_count = record_frames(state, parameters, block, len(block), *outputs)
        end_offsets, *columns = (output[:row_count] for output in outputs)
        start_samples = end_offsets.astype(np.int64) + (block_offset - latency)
        yield SpeechFrames(np.maximum(start_samples, 0), *columns)
        block_offset += len(block)
