"""The Viterbi algorithm for a hidden Markov model with one penalty for any change of state."""

from whovox.kernels.subset import Int32Buffer


def run_viterbi_forward(
    path_scores_q16: Int32Buffer,
    entry_frames: Int32Buffer,
    state_count: int,
    switch_penalties_q16: Int32Buffer,
    emissions_q16: Int32Buffer,
    backpointers: Int32Buffer,
    frame_count: int,
) -> None:
    """Find the best path to each state through `frame_count` rows of `emissions_q16`.

    `path_scores_q16` and `entry_frames` start as zeros. A change of state just before frame t costs
    switch_penalties_q16[t]. entry_frames[s] is the frame at which the best path to state s entered
    s, and backpointers[t] is the first frame of the last segment of the best path up to frame t.
    Scores are relative to the best path, so their magnitude is at most a penalty plus three
    emissions.
    """
    best_state = 0
    for frame in range(frame_count):
        best_score_q16 = path_scores_q16[best_state]
        penalty_q16 = switch_penalties_q16[frame]
        for state in range(state_count):
            stay_score_q16 = path_scores_q16[state] - best_score_q16
            if stay_score_q16 < -penalty_q16:
                entry_frames[state] = frame
            emission_q16 = emissions_q16[frame * state_count + state]
            path_scores_q16[state] = max(stay_score_q16, -penalty_q16) + emission_q16
        for state in range(state_count):
            if path_scores_q16[state] > path_scores_q16[best_state]:
                best_state = state
        backpointers[frame] = entry_frames[best_state]
