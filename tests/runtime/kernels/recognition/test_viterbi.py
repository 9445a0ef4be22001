"""The Viterbi kernel's scores and backpointers against brute force."""

from itertools import product

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from whovox.kernels.recognition.viterbi import run_viterbi_forward
from whovox.native.bindings import get_native_function


def score_all_paths(emissions, penalties):
    """Return each state sequence's last state, the first frame of its last run, and its score."""
    frame_count, state_count = emissions.shape
    paths = np.array(list(product(range(state_count), repeat=frame_count)))
    is_change = np.diff(paths) != 0
    scores = (
        emissions[np.arange(frame_count), paths].sum(axis=1) - is_change @ penalties[1:frame_count]
    )
    return paths[:, -1], (is_change * np.arange(1, frame_count)).max(axis=1, initial=0), scores


@given(
    emissions=arrays(
        np.int32,
        st.tuples(st.integers(1, 6), st.integers(1, 4)),
        elements=st.integers(-9, 9),
        fill=st.nothing(),
    ),
    penalties=arrays(np.int64, 6, elements=st.integers(1, 12), fill=st.nothing()),
    scale=st.sampled_from([1, 2**25]),
    is_compiled=st.booleans(),
)
def test_run_viterbi_forward_matches_brute_force(emissions, penalties, scale, is_compiled):
    run_forward = get_native_function(run_viterbi_forward) if is_compiled else run_viterbi_forward
    emissions, penalties = emissions * scale, penalties * scale
    frame_count, state_count = emissions.shape
    path_scores, entry_frames = np.zeros((2, state_count), np.int32)
    backpointers = np.full(frame_count, -1, np.int32)
    paths = path_scores, entry_frames, state_count
    run_forward(*paths, penalties.astype(np.int32), emissions.ravel(), backpointers, frame_count)

    for frame, backpointer in enumerate(backpointers):
        last_states, run_starts, scores = score_all_paths(emissions[: frame + 1], penalties)
        assert backpointer in run_starts[scores == scores.max()]
    for state in range(state_count):
        best_score = scores[last_states == state].max()
        assert path_scores[state] - path_scores.max() == best_score - scores.max()
        assert entry_frames[state] in run_starts[(last_states == state) & (scores == best_score)]
