"""Splits chunks of any size into overlapping frames."""

from typing import Annotated

from whovox.kernels.parameters import FRAME_LENGTH
from whovox.kernels.subset import Int16Buffer, Struct


class FramingState(Struct):
    """The frame that is being filled."""

    sample_count: int  # It is negative while samples between two frames remain to be skipped.
    # The one sample that pre-emphasis needs, then the frame, then padding.
    samples: Annotated[Int16Buffer, FRAME_LENGTH + 2]


def is_frame_full(framing: FramingState) -> bool:
    """Return whether `framing` holds a complete frame."""
    return framing.sample_count > FRAME_LENGTH


def fill_frame(framing: FramingState, hop_length: int, samples: Int16Buffer, count: int) -> int:
    """Advance a full frame by `hop_length`, then copy `samples` up to the end of the next frame.

    Returns the number of samples consumed, which is at least 1 if `count` is.
    """
    if is_frame_full(framing):
        framing.sample_count = FRAME_LENGTH + 1 - hop_length
        for index in range(framing.sample_count):
            framing.samples[index] = framing.samples[index + hop_length]
    skip_count = min(count, max(0, -framing.sample_count))
    framing.sample_count += skip_count
    offset = framing.sample_count
    copy_count = min(count - skip_count, FRAME_LENGTH + 1 - offset)
    for index in range(copy_count):
        framing.samples[offset + index] = samples[skip_count + index]
    framing.sample_count += copy_count
    return skip_count + copy_count
