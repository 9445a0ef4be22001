"""Resegmentation, and Viterbi decoding against brute force and the textbook recursion."""

from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from whovox.diarisation.resegmentation import Resegmenter, find_segments


def test_resegmenter_recovers_boundaries_and_distance():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1, 0, 1], [90, 120, 110, 80])
    features = rng.standard_normal((400, 200), np.float32)
    features[:, 0] += 6 * labels - 3
    resegmenter = Resegmenter(features, np.ones(400, np.float32), np.full(400, 12))
    assert resegmenter.reassign_steps(np.roll(labels, 15)).tolist() == labels.tolist()
    assert resegmenter.compute_squared_distances(labels)[0, 1] == pytest.approx(36, rel=0.1)


def test_resegmenter_distance_is_zero_for_correlated_noise():
    """The plain squared distance between these two means is about 4 * 200 * (1/40 + 1/360)."""
    features = np.random.default_rng(0).standard_normal((100, 200), np.float32).repeat(4, axis=0)
    resegmenter = Resegmenter(features, np.ones(400, np.float32), np.full(400, 12))
    assert abs(resegmenter.compute_squared_distances(np.repeat([0, 1], [40, 360]))[0, 1]) < 6


def decode_segments(emissions, penalty):
    return find_segments(emissions, np.full(len(emissions), penalty, np.int32))


def score_segments(emissions, segments, penalty):
    """Return the score of the best path that changes its state at most between `segments`."""
    segment_scores = [emissions[first:end].sum(axis=0).max() for first, end in segments]
    return sum(segment_scores) - penalty * (len(segments) - 1)


def decode_reference_path(emissions, penalty):
    """Return the Viterbi path, with a full transition matrix and one backpointer per state."""
    transitions = -penalty * (1 - np.eye(emissions.shape[1], dtype=np.int64))
    scores, backpointers = emissions[0].astype(np.int64), []
    for row in emissions[1:]:
        candidates = scores[:, np.newaxis] + transitions
        backpointers.append(candidates.argmax(axis=0))
        scores = candidates.max(axis=0) + row
    reversed_path = [scores.argmax()]
    for previous_states in reversed(backpointers):
        reversed_path.append(previous_states[reversed_path[-1]])
    return reversed_path[::-1]


@given(
    emissions=arrays(
        np.int32,
        st.tuples(st.integers(1, 7), st.integers(1, 3)),
        elements=st.integers(-5, 5),  # A small range makes ties frequent.
        fill=st.nothing(),
    ),
    penalty=st.integers(0, 8),
)
def test_find_segments_reaches_brute_force_optimum(emissions, penalty):
    frame_count, state_count = emissions.shape
    paths = np.array(list(product(range(state_count), repeat=frame_count)))
    path_scores = emissions[np.arange(frame_count), paths].sum(axis=1)
    path_scores -= penalty * np.count_nonzero(np.diff(paths), axis=1)
    segments = decode_segments(emissions, penalty)
    covered_frames = [frame for first, end in segments for frame in range(first, end)]
    assert covered_frames == list(range(frame_count))
    assert score_segments(emissions, segments, penalty) == path_scores.max()


@pytest.mark.parametrize("state_count", [2, 5, 40])
def test_find_segments_matches_textbook_viterbi(state_count):
    # The absolute path score would overflow 32 bits within 100 frames.
    rng, frame_count, penalty = np.random.default_rng(state_count), 3000, 2**26
    emissions = rng.integers(2**24, 2**26, (frame_count, state_count), np.int32)
    change_frames = np.flatnonzero(np.diff(decode_reference_path(emissions, penalty))) + 1
    assert len(change_frames) > 20
    expected = list(pairwise([0, *change_frames, frame_count]))
    assert decode_segments(emissions, penalty) == expected


def test_find_segments_changes_state_where_penalty_is_low():
    emissions = np.eye(2, dtype=np.int32).repeat(10, axis=0)
    assert decode_segments(emissions, 11) == [(0, 20)]
    penalties = np.where(np.arange(20) == 12, 3, 11).astype(np.int32)
    assert find_segments(emissions, penalties) == [(0, 12), (12, 20)]
