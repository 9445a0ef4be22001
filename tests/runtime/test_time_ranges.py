"""Parsing of time ranges, and cropping of blocks to them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox import AudioError
from whovox.audio.cropping import crop_blocks
from whovox.time_ranges import parse_time_range


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5-20.5", (5, 20.5)),
        ("0:05.25 - 75:30.00", (5.25, 4530)),
        ("1:02:03-", (3723, None)),
        ("-90", (0, 90)),
    ],
)
def test_parse_time_range_reads_each_form(text, expected):
    assert parse_time_range(text) == expected


@pytest.mark.parametrize("text", ["", "-", "5", "5-5", "1:75-3:00", "1,5-3", "nan-inf", "1-2-3"])
def test_parse_time_range_rejects_other_text(text):
    with pytest.raises(AudioError):
        parse_time_range(text)


@given(
    spans=st.lists(st.tuples(st.integers(0, 49), st.integers(1, 60)), max_size=4),
    split_indices=st.lists(st.integers(0, 50), max_size=5),
)
def test_crop_blocks_yields_union_of_ranges(spans, split_indices):
    blocks = np.split(np.arange(50), sorted(split_indices))
    ranges = [(start / 16000, (start + length) / 16000) for start, length in spans]
    parts = list(crop_blocks(blocks, ranges))
    expected = {index for start, length in spans for index in range(start, min(start + length, 50))}
    assert [index for _, part in parts for index in part] == sorted(expected)
    assert all(part[0] == offset for offset, part in parts if len(part))
