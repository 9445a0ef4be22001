"""Fits an encoder's quality penalty, on impostors who share the enrolment's channel.

Some channels, and some kinds of voice, make all their speakers alike. The penalty is a hinge on a
linear function of the test's embedding. Quantile regression fits it, so that the penalised
impostor scores of every channel have the tail that the calibration grid promises.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import attrgetter

import numpy as np
from scipy import optimize
from scipy.special import expit

from whovox.base import Base
from whovox.kernels.parameters import CALIBRATION_GRID_SIZE, BaseParameters
from whovox.kernels.recognition.calibration import MIN_ENROLMENT_FRAMES, MIN_TEST_FRAMES
from whovox.kernels.subset import fill_buffer
from whovox_trainer.augmentation.pipeline import AugmentationConfig
from whovox_trainer.calibration.trials import CohortSpeech
from whovox_trainer.features.extraction import FeatureRequest
from whovox_trainer.training_data import TrainingData

GROUP_SIZE = 12  # speakers of one corpus in one channel
MAX_GROUP_COUNT = 300
UNDISTORTED_PERIOD = 5  # One in this many groups keeps its original audio.
SESSION_SECONDS = 14
GRID_ROW, GRID_COLUMN = 2, 3  # 10 s of enrolment and 2.6 s of test, at 25 frames per second
QUANTILE_BITS = 7
# The fit ignores the decision's margin rule, which also rejects impostors in a shared channel.
TOLERANCE_BITS = 1.0
RIDGE_WEIGHT = 0.1  # over the number of groups
SHARPNESS = 3  # per bit, of the smoothed hinge and pinball loss


def add_quality_penalty(data: TrainingData, parameters: BaseParameters) -> BaseParameters:
    """Return a copy of the calibrated `parameters` with a penalty, if the speakers can fit one."""
    parameters, groups = parameters.copy(), draw_channel_groups(data)
    requests = [request for group in groups for request in group]
    data.extractor.extract_missing(requests, data.workers, data.progress)
    recordings = ([data.extractor[request] for request in group] for group in groups)
    trials = []
    for count, result in enumerate(data.workers.map(_score_group, Base(parameters), recordings), 1):
        trials += [result] if result else []
        data.progress("Scoring impostors in shared channels", count, len(groups))
    if trials:
        embeddings, scores = zip(*trials, strict=True)
        weights, offset = fit_penalty(
            np.concatenate(embeddings),
            [row for rows in scores for row in rows],
            RIDGE_WEIGHT / len(trials),
        )
        offset -= TOLERANCE_BITS
        # The kernel's dot product saturates at 1, and its weights at 127/256.
        scale = max(float(np.linalg.norm(weights)), 2.02 * np.abs(weights).max(), 1)
        fill_buffer(parameters.quality.weights_q8, np.rint(256 * weights / scale))
        parameters.quality.scale_q4, parameters.quality.offset_q8 = (
            round(16 * scale),
            round(256 * offset),
        )
    return parameters


def draw_channel_groups(data: TrainingData) -> list[list[FeatureRequest]]:
    """Return about one group per two held-out speakers. Each group has its own random channel."""
    rng, get_corpus = data.recipe.create_rng("channels"), attrgetter("corpus_index")
    corpora = (
        list(items)
        for _, items in groupby(sorted(data.held_out_speakers, key=get_corpus), get_corpus)
    )
    corpora_with_groups = [speakers for speakers in corpora if len(speakers) >= GROUP_SIZE]
    sizes = np.array(list(map(len, corpora_with_groups)))
    groups = []
    for index in range(min(int(sizes.sum()) // 2, MAX_GROUP_COUNT)):
        speakers = corpora_with_groups[rng.choice(len(sizes), p=sizes**0.5 / (sizes**0.5).sum())]
        channel = AugmentationConfig(
            int(rng.integers(2**31)), is_distorted=index % UNDISTORTED_PERIOD > 0
        )
        members = rng.choice(len(speakers), GROUP_SIZE, replace=False)
        sessions = (speakers[member].sessions[0] for member in members)
        groups.append(
            [
                replace(session, augmentation=channel, seconds=SESSION_SECONDS)
                for session in sessions
            ]
        )
    return groups


def fit_penalty(
    embeddings: np.ndarray, impostor_scores: Sequence[np.ndarray], ridge_weight: float
) -> tuple[np.ndarray, float]:
    """Return the weights and offset of max(weights . embedding + offset, 0), in bits.

    `impostor_scores` has the calibrated scores of each of the tests' `embeddings`.
    """
    means, deviations = embeddings.mean(axis=0), embeddings.std(axis=0)
    deviations = deviations + 0.3 * deviations.mean()
    inputs = np.column_stack([(embeddings - means) / deviations, np.ones(len(embeddings))])
    tests = np.repeat(np.arange(len(inputs)), list(map(len, impostor_scores)))
    excesses, far = np.concatenate(impostor_scores) - QUANTILE_BITS, 2.0**-QUANTILE_BITS

    def compute_loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits, weights = SHARPNESS * inputs @ values, np.append(values[:-1], 0)
        residuals = SHARPNESS * excesses - np.logaddexp(0, logits)[tests]
        loss = (np.logaddexp(0, residuals) / far - residuals).mean() / SHARPNESS
        slopes = np.bincount(tests, 1 - expit(residuals) / far, len(inputs)) / len(tests)
        penalty_gradient = 2 * ridge_weight / far * weights
        return loss + weights @ penalty_gradient / 2, (
            slopes * expit(logits)
        ) @ inputs + penalty_gradient

    values = optimize.minimize(
        compute_loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B"
    ).x
    weights = values[:-1] / deviations
    return weights, float(values[-1] - weights @ means)


def _score_group(
    base: Base, recordings: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]] | None:
    """Return the tests' unit embeddings, and each one's calibrated impostor scores."""
    speech = CohortSpeech(base, recordings)
    if speech.speaker_count < 2:  # The channel destroys the speech.
        return None
    enrolments = speech.create_enrolments(MIN_ENROLMENT_FRAMES << GRID_ROW)
    tests = speech.create_tests(MIN_TEST_FRAMES << GRID_COLUMN)
    grid, cell = base.parameters.calibration, GRID_ROW * CALIBRATION_GRID_SIZE + GRID_COLUMN
    raw_scores = tests.compute_raw_scores(enrolments)
    scores = (raw_scores - grid.offsets_q11[cell] / 2048) * grid.scales_q6[cell] / 64
    is_impostor = tests.speakers[:, None] != enrolments.speakers
    embeddings = 16 * tests.statistics[:, : base.parameters.vector_size]
    return embeddings, [row[mask] for row, mask in zip(scores, is_impostor, strict=True)]
