"""Fits a base's calibration grid, threshold, margin and bandwidth penalty."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from whovox.audio import Samples
from whovox.base import BackendName, Base
from whovox.kernels.parameters import CALIBRATION_GRID_SIZE, BaseParameters
from whovox.kernels.recognition.calibration import MIN_ENROLMENT_FRAMES, MIN_TEST_FRAMES
from whovox.kernels.subset import fill_buffer
from whovox_trainer.calibration.prior import CalibrationPrior
from whovox_trainer.calibration.tail import MIN_MEASURED_FAR, TailFit, fit_impostor_tail
from whovox_trainer.calibration.trials import CohortSpeech, Enrolments, PooledTests
from whovox_trainer.errors import TrainingError
from whovox_trainer.features.batch_kernels import has_band_deficit

TARGET_FAR = 0.03  # The false acceptance rate of the default threshold.
KL_WEIGHT = 0.3  # of KL(a clip's codewords || the background), which its raw scores lose
MIN_SAME_CORPUS_PAIRS = 12
BANDWIDTH_PENALTY_BITS = 11


class _BackendSettings(NamedTuple):
    margin_bits: float  # An impostor in the enrolment's room scores high against several speakers.
    # An encoder finds the speakers of some corpora far more similar than those of others. Pooled,
    # the hardest corpus would set the threshold for everyone, so the median corpus sets it.
    pools_corpora: bool


_BACKEND_SETTINGS: dict[BackendName, _BackendSettings] = {
    "vq": _BackendSettings(margin_bits=3, pools_corpora=True),
    "encoder": _BackendSettings(margin_bits=2, pools_corpora=False),
}


def calibrate_base(
    parameters: BaseParameters,
    recordings: Sequence[np.ndarray],
    corpus_indices: Sequence[int],
    prior: CalibrationPrior | None = None,
) -> BaseParameters:
    """Return a calibrated copy of `parameters`, from the features of one recording per speaker.

    Each cell of the grid gets a `TailFit` for its lengths of enrolment and test, from the `prior`
    if there is one.
    """
    parameters = parameters.copy()
    parameters.vq_config.kl_weight_q8 = round(256 * KL_WEIGHT)
    base = Base(parameters)
    settings, speech = _BACKEND_SETTINGS[base.backend], CohortSpeech(base, recordings)
    if speech.speaker_count < 2:
        raise TrainingError(
            f"the trained base detects speech for {speech.speaker_count} of the calibration "
            "speakers, and calibration needs 2; train for more steps, or check the recordings"
        )
    pair_masks = _select_impostor_pairs(np.array(corpus_indices), pool=settings.pools_corpora)
    grid_indices = range(CALIBRATION_GRID_SIZE)
    tests_by_column = [speech.create_tests(MIN_TEST_FRAMES << column) for column in grid_indices]
    fits = []
    for row in grid_indices:
        enrolments = speech.create_enrolments(MIN_ENROLMENT_FRAMES << row)
        for column, tests in enumerate(tests_by_column):
            fit_tail = partial(prior.fit_tail, (row, column)) if prior else fit_impostor_tail
            fits.append(_fit_median_tail(tests, enrolments, pair_masks, fit_tail))
    offsets, slopes = np.transpose(fits)
    fill_buffer(parameters.calibration.offsets_q11, np.rint(2048 * offsets).clip(-32767, 32767))
    fill_buffer(parameters.calibration.scales_q6, np.rint(64 / slopes).clip(1, 32767))
    parameters.threshold_q8 = round(-256 * np.log2(TARGET_FAR))
    parameters.margin_q8 = round(256 * settings.margin_bits)
    return parameters


def add_bandwidth_penalty(parameters: BaseParameters, clips: Iterable[Samples]) -> BaseParameters:
    """Return a codebook that penalises missing bands, unless most calibration `clips` lack one."""
    parameters, base = parameters.copy(), Base(parameters)
    if np.mean([has_band_deficit(base, samples) for samples in clips]) < 0.5:
        parameters.bandwidth_penalty_q8 = 256 * BANDWIDTH_PENALTY_BITS
    return parameters


def _select_impostor_pairs(corpus_indices: np.ndarray, *, pool: bool) -> list[np.ndarray]:
    """Return (speakers, speakers) masks: one for each corpus, or one for all with `pool`.

    Speakers of different corpora are paired only if there are too few others, because their
    recording equipment makes them too easy to tell apart.
    """
    is_impostor = ~np.eye(len(corpus_indices), dtype=bool)
    is_same_corpus = is_impostor & (corpus_indices[:, None] == corpus_indices)
    if is_same_corpus.sum() < MIN_SAME_CORPUS_PAIRS:
        return [is_impostor]
    masks = (is_same_corpus & (corpus_indices == index) for index in np.unique(corpus_indices))
    return [is_same_corpus] if pool else list(filter(np.any, masks))


def _fit_median_tail(
    tests: PooledTests,
    enrolments: Enrolments,
    pair_masks: Sequence[np.ndarray],
    fit_tail: Callable[[np.ndarray, int], TailFit],
) -> TailFit:
    """Return the fit of the median mask, by its score at the lowest FAR and weighted by pairs."""
    weighted_fits = []
    for mask in pair_masks:
        if pair_count := mask[np.unique(tests.speakers)][:, np.unique(enrolments.speakers)].sum():
            # Only the mask's own speakers are scored, so the cost is linear in the corpora.
            is_member = mask.any(axis=0)
            own_tests = PooledTests(*(column[is_member[tests.speakers]] for column in tests))
            own_enrolments = Enrolments(
                *(column[is_member[enrolments.speakers]] for column in enrolments)
            )
            is_impostor = mask[own_tests.speakers][:, own_enrolments.speakers]
            impostor_scores = own_tests.compute_raw_scores(own_enrolments)[is_impostor]
            weighted_fits.append((fit_tail(impostor_scores, pair_count), pair_count))
    weighted_fits.sort(key=lambda item: item[0].offset - item[0].slope * np.log2(MIN_MEASURED_FAR))
    cumulative_counts = np.cumsum([pair_count for _, pair_count in weighted_fits])
    return weighted_fits[int(np.searchsorted(cumulative_counts, cumulative_counts[-1] / 2))][0]
