"""Runs the runtime's backend kernels on arrays of features, so that audio is analysed only once."""

from typing import Any, NamedTuple

import numpy as np

from whovox.audio import Samples
from whovox.base import Base
from whovox.kernels.backend import (
    accumulate_enrolment_frame,
    compute_penalty_q8,
    process_features,
)
from whovox.kernels.parameters import MAX_ENROLMENT_FRAMES, BaseParameters, EnrolmentStats
from whovox.kernels.recognition.calibration import LOG2_MIN_TEST_FRAMES, compute_grid_position_q8
from whovox.kernels.recognition.frames import classify_features
from whovox.kernels.state import State
from whovox.kernels.vq.scoring import compute_vq_band_deficit_q3
from whovox.native.jit import compile_function
from whovox.scoring import SpeechStatistics


class BackendOutput(NamedTuple):
    """The backend's results, with one row per frame."""

    is_speech: np.ndarray  # bool
    codewords: np.ndarray  # uint8; zeros without a codebook
    vectors: np.ndarray  # int16 (frames, vector_size): projected features or frame embeddings


def run_backend(parameters: BaseParameters, features: np.ndarray) -> BackendOutput:
    """Return the backend's output for every frame of one recording's `features`."""
    output = BackendOutput(
        np.empty(len(features), bool),
        np.empty(len(features), np.uint8),
        np.empty((len(features), parameters.vector_size), np.int16),
    )
    _classify_frames(State(), parameters, features.view(np.int32), *output)
    return output


def select_speech(
    parameters: BaseParameters, features: np.ndarray
) -> tuple[np.ndarray, BackendOutput]:
    """Return the speech frames of one recording's `features`, and the backend's output for them."""
    output = run_backend(parameters, features)
    is_speech = output.is_speech
    return features[is_speech], BackendOutput(*(column[is_speech] for column in output))


def compute_enrolment_stats(parameters: BaseParameters, features: np.ndarray) -> EnrolmentStats:
    """Return the enrolment statistics of all `features`, whether they are speech or not."""
    stats = EnrolmentStats()
    _enroll_frames(State(), parameters, features[:MAX_ENROLMENT_FRAMES].view(np.int32), stats)
    return stats


def has_band_deficit(base: Base, samples: Samples) -> bool:
    """Return whether the clip `samples` lacks a band for which scores can be penalised."""
    statistics = SpeechStatistics.from_blocks(base, [samples])
    return _compute_deficit_q3(statistics.state) > 0


def compute_penalty(base: Base, samples: Samples) -> float:
    """Return the bits that every score of the clip `samples` loses for its channel."""
    statistics = SpeechStatistics.from_blocks(base, [samples])
    return _compute_penalty_q8(statistics.state, base.parameters, statistics.frame_count) / 256


@compile_function
def _compute_deficit_q3(state: State) -> int:
    return compute_vq_band_deficit_q3(state.frontend.bandwidth)


@compile_function
def _compute_penalty_q8(state: State, base: BaseParameters, frame_count: int) -> int:
    return compute_penalty_q8(
        state, base, compute_grid_position_q8(frame_count, LOG2_MIN_TEST_FRAMES)
    )


@compile_function
def _classify_frames(
    state: State,
    base: BaseParameters,
    feature_pairs: Any,
    is_speech: Any,
    codewords: Any,
    vectors: Any,
) -> None:
    for frame_index in range(len(feature_pairs)):
        for index in range(feature_pairs.shape[1]):
            state.frame.features_q8[index] = feature_pairs[frame_index, index]
        is_speech[frame_index] = classify_features(state, base, False)
        codewords[frame_index] = state.frame.codeword
        for index in range(vectors.shape[1]):
            vectors[frame_index, index] = state.frame.vector[index]


@compile_function
def _enroll_frames(
    state: State, base: BaseParameters, feature_pairs: Any, stats: EnrolmentStats
) -> None:
    for frame_index in range(len(feature_pairs)):
        for index in range(feature_pairs.shape[1]):
            state.frame.features_q8[index] = feature_pairs[frame_index, index]
        process_features(state, base, True)
        accumulate_enrolment_frame(state, base, stats)
