"""Ranges of time in a recording: their text form, and their validation."""

import math
import re
from collections.abc import Iterable

from whovox.errors import AudioError

type TimeRange = tuple[float, float | None]  # (start, end) seconds; None is the recording's end

_TIME = r"(?:(?:\d{1,6}:)?\d{1,6}:(?=[0-5]?\d(?!\d)))?\d{1,9}(?:\.\d+)?"
_TIME_RANGE = re.compile(rf"\s*({_TIME})?\s*[-\u2013]\s*({_TIME})?\s*", re.ASCII)


def format_timestamp(seconds: float) -> str:
    """Return `seconds` as minutes:seconds.hundredths."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    return f"{minutes}:{hundredths / 100:05.2f}"


def format_time_range(start: float, end: float) -> str:
    """Return the range in a form that `parse_time_range` reads."""
    return f"{format_timestamp(start)}-{format_timestamp(end)}"


def parse_time_range(text: str) -> TimeRange:
    """Parse START-END, where a time is [[hours:]minutes:]seconds and either may be omitted."""
    if not (match := _TIME_RANGE.fullmatch(text)) or not any(match.groups()):
        raise AudioError(f"{text!r} is not a time range; write it like 5-20.5, 1:05-1:30 or 2:00-")
    start, end = (
        sum(float(field) * 60**power for power, field in enumerate(reversed(time.split(":"))))
        if time
        else None
        for time in match.groups()
    )
    return merge_time_ranges([(start or 0.0, end)])[0]


def merge_time_ranges(ranges: Iterable[TimeRange]) -> list[TimeRange]:
    """Return the union of `ranges` as disjoint ranges in order, or raise AudioError."""
    merged: list[list[float]] = []
    for start, end in sorted((start, math.inf if end is None else end) for start, end in ranges):
        if not 0 <= start < end:
            raise AudioError(
                f"the time range from {start:g} s to {end:g} s is invalid; "
                "give a start of at least 0 and a later end"
            )
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])
    return [(start, None if end == math.inf else end) for start, end in merged]
