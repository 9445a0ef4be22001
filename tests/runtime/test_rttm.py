"""RTTM formatting, parsing and file IDs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox import Turn, rttm


@given(st.none() | st.text(min_size=1))
def test_rttm_round_trips_any_name(name):
    turn = Turn(1.25, 3.5, name)
    assert list(rttm.parse_turns(rttm.format_turn("meeting", turn))) == [turn]


@pytest.mark.parametrize(
    "expected_ids",
    [
        {"a/one.wav": "one", "b/two words.wav": "two%20words"},
        {"x/a/m.wav": "a_m", "x/b/m.wav": "b_m"},
        {"m.wav": "m_wav", "m.flac": "m_flac"},
        {"m.wav": "m", "a/m.wav": "a_m_wav", "a/m.flac": "a_m_flac"},
        {"a/m.wav": "a_m_2", "b/m.wav": "b_m", "a_m.wav": "a_m"},
        {"a/b/m.wav": "a_b_m", "a_b/m.wav": "a_b_m_2"},
        {"a b.wav": "a%20b", "a%20b.wav": "a%2520b"},
        {"\x85.wav": "%C2%85_wav", "\udcc2\udc85.flac": "%C2%85_flac"},
    ],
)
def test_assign_file_ids_qualifies_only_duplicate_stems(expected_ids):
    assert rttm.assign_file_ids(expected_ids) == expected_ids
    assert rttm.assign_file_ids(reversed(expected_ids)) == expected_ids


def test_assign_file_ids_maps_repeated_path_once():
    assert rttm.assign_file_ids(["m.wav", "./m.wav", "m.wav"]) == {"m.wav": "m"}


@given(st.sets(st.from_regex(r"([a_]{1,2}/){0,2}(a_)?m(_2|_wav)?\.(wav|mp3)", fullmatch=True)))
def test_assign_file_ids_is_injective(files):
    assert len(set(rttm.assign_file_ids(files).values())) == len(files)


@pytest.mark.parametrize(
    ("name", "expected"),
    [(None, "<speaker_2>"), ("<speaker_2>", "%3Cspeaker_2>"), ("NA", "%4EA"), ('"Al', "%22Al")],
)
def test_format_turn_keeps_names_apart_from_clusters_and_missing_values(name, expected):
    line = rttm.format_turn("meeting", Turn(1, 2, name, cluster=2), with_cluster=True)
    assert line.split()[7] == expected
    assert next(rttm.parse_turns(line)).speaker == name
