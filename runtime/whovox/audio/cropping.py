"""Selects time ranges from the blocks of a recording."""

import sys
from collections import deque
from collections.abc import Iterable, Iterator

from whovox.audio.conversion import Samples
from whovox.errors import AudioError
from whovox.kernels.parameters import SAMPLE_RATE
from whovox.time_ranges import TimeRange, merge_time_ranges


def crop_blocks(
    blocks: Iterable[Samples], ranges: Iterable[TimeRange]
) -> Iterator[tuple[int, Samples]]:
    """Yield the parts of `blocks` in `ranges`, each with the index of its first sample.

    Nothing is read after the last range. A range may end after the recording, but not start there.
    """
    pending = deque(
        (round(start * SAMPLE_RATE), sys.maxsize if end is None else round(end * SAMPLE_RATE))
        for start, end in merge_time_ranges(ranges)
    )
    offset = 0
    for block in blocks:
        block_end = offset + len(block)
        while pending and pending[0][0] < block_end:
            start, end = max(pending[0][0], offset), pending[0][1]
            yield start, block[start - offset : min(end, block_end) - offset]
            if end > block_end:
                break
            pending.popleft()
        if not pending:
            return
        offset = block_end
    if late_starts := [start for start, _ in pending if start >= max(offset, 1)]:
        raise AudioError(
            f"a time range starts at {late_starts[0] / SAMPLE_RATE:g} s, and the recording ends at "
            f"{offset / SAMPLE_RATE:g} s; give a range inside it"
        )
