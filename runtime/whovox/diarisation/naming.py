"""Gives clusters the names of enrolled speakers."""

from dataclasses import replace

import numpy as np

from whovox.diarisation.comparison import (
    compare_groups,
    create_template,
    group_indices,
    sample_frames,
)
from whovox.kernels.parameters import SpeakerTemplate
from whovox.kernels.recognition.decision import CLOSED_SET_THRESHOLD_Q8
from whovox.scoring import Scorer, ScoringResult, SpeechStatistics
from whovox.speech_frames import SpeechFrames

# Two clusters may have one name if they are this similar, or if their scores are this close.
SHARED_NAME_BITS = 5.0
SHARED_NAME_SCORE_GAP = 2.0
TURN_MARGIN_BITS = 1.0  # above the threshold, since a recording has many more turns than clusters


def name_clusters(
    scorer: Scorer, frames: SpeechFrames, groups: list[np.ndarray]
) -> list[ScoringResult]:
    """Return the decision on all the speech of each of `groups`, which are indices of `frames`.

    A cluster loses a name to a dissimilar cluster that has a clearly higher score for it,
    except in a closed set.
    """
    results = [_score_frames(scorer, frames, group) for group in groups]
    if scorer.threshold_q8 == CLOSED_SET_THRESHOLD_Q8:
        return results
    accepted = {result.speaker_index for result in results if result.speaker_index is not None}
    for speaker_index in accepted:
        scores = {
            index: result.scores[speaker_index]
            for index, result in enumerate(results)
            if result.speaker_index == speaker_index
        }
        best_index = max(scores, key=scores.__getitem__)
        for index, score in scores.items():
            if score < scores[best_index] - SHARED_NAME_SCORE_GAP:
                pair = groups[index], groups[best_index]
                if compare_groups(scorer.base, frames, pair)[0, 1] < SHARED_NAME_BITS:
                    results[index] = replace(results[index], speaker_index=None, reason="ambiguous")
    return results


def relabel_turns(
    scorer: Scorer,
    frames: SpeechFrames,
    labels: np.ndarray,
    frame_ranges: list[tuple[int, int]],
    *,
    can_add: bool,
) -> np.ndarray:
    """Return `labels`, with the turns moved that a cluster of another speaker would hide.

    Such a turn is accepted by itself, and matches that speaker better than it matches the rest of
    its cluster. It joins the speaker's cluster, or with `can_add` a new one after all the others.
    Every cluster keeps a turn, and so its number.
    """
    base, groups, new_labels = scorer.base, group_indices(labels), labels.copy()
    speaker_indices = [result.speaker_index for result in name_clusters(scorer, frames, groups)]
    frame_counts = np.bincount(labels)
    for first, end in frame_ranges:
        label, statistics = labels[first], SpeechStatistics.from_frames(base, frames[first:end])
        result = scorer.score_utterance(statistics)
        if (index := result.speaker_index) is None or index == speaker_indices[label]:
            continue
        score_q8 = result.scores_q8[index]
        is_confident = score_q8 >= scorer.threshold_q8 + 256 * TURN_MARGIN_BITS
        has_destination = can_add or index in speaker_indices
        if not (is_confident and has_destination and frame_counts[label] > end - first):
            continue
        other_indices = groups[label][(groups[label] < first) | (groups[label] >= end)]
        template = create_template(base, sample_frames(base, frames, other_indices))
        cluster_scorer = Scorer(base, SpeakerTemplate.stack([template]))
        if score_q8 > cluster_scorer.score_utterance(statistics).scores_q8[0]:
            if index not in speaker_indices:
                speaker_indices.append(index)
            new_labels[first:end] = speaker_indices.index(index)
            frame_counts[label] -= end - first
    return new_labels


def _score_frames(scorer: Scorer, frames: SpeechFrames, indices: np.ndarray) -> ScoringResult:
    statistics = SpeechStatistics(scorer.base)
    for part in np.array_split(indices, len(indices) // 4096 + 1):  # Indexing copies the frames.
        statistics.add_frames(frames[part])
    return scorer.score_utterance(statistics)
