"""Estimates the impostor tail from a cohort that is too small to measure it.

A few speakers give only the body of the impostor distribution, whose slope is about twice the
tail's. A line through the body would put the threshold above nearly every target score. The prior
is the calibration of the shipped base of the same kind. The constants were chosen on subsets of
LibriSpeech, by the false acceptance rate (FAR) on the remaining speakers.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from whovox.base import Base
from whovox.kernels.parameters import CALIBRATION_GRID_SIZE
from whovox.kernels.subset import view_array
from whovox_trainer.calibration.tail import TailFit

MIN_PAIR_COUNT = 1024  # Ordered impostor pairs that measure the tail without a prior.
ANCHOR_BITS, TAIL_BITS = 5, 8  # -log2(FAR) of the two quantiles.
PRIOR_SPEAKER_COUNT = 16  # At this cohort size, the data and the prior weigh the same.
MAX_SHRINKAGE_BITS = 16  # Over the cohort size: about one standard error of the anchor.
SHORT_TEST_COLUMN = 4  # Of the grid. Each doubling of a longer test adds half the bias.
# By shipped base. Over the number of training speakers, or of held-out ones for an encoder.
BIAS_BITS = {"selected": 6, "compact": 12, "robust": 16}


@dataclass(frozen=True, eq=False)
class CalibrationPrior:
    """Raw scores on the calibration grid, indexed by enrolment length and test length."""

    anchors: np.ndarray | None  # The score at ANCHOR_BITS. It does not transfer between encoders.
    slopes: np.ndarray  # The increase in score that halves the FAR.
    bias_bits: float  # By how much the cohort underestimates the anchor of new speakers.

    @classmethod
    def for_base(cls, base: Base, *, training_count: int, held_out_count: int) -> Self:
        """Return the prior for the uncalibrated `base`, given its numbers of speakers.

        A codebook's cohort includes its training speakers, who score lower against each other than
        new speakers do, and more so after gradient descent. An encoder's cohort is held out, but
        so small that its upper quantiles are too low.
        """
        is_encoder = base.backend == "encoder"
        has_nap = base.parameters.vq_config.nap_rank > 0
        name = "robust" if is_encoder else "compact" if has_nap else "selected"
        reference = Base.load(name)
        # The grid is in doublings of the frame count, and cells of equal duration correspond.
        grid_shift = np.log2(reference.frame_seconds / base.frame_seconds)
        grid = reference.parameters.calibration
        offsets, slopes = (
            ndimage.shift(
                values.reshape(CALIBRATION_GRID_SIZE, -1), grid_shift, order=1, mode="nearest"
            )
            for values in (
                view_array(grid.offsets_q11) / 2048,
                64 / view_array(grid.scales_q6),
            )
        )
        if is_encoder:
            return cls(None, slopes, BIAS_BITS[name] / held_out_count)
        return cls(offsets + ANCHOR_BITS * slopes, slopes, BIAS_BITS[name] / training_count)

    def fit_tail(
        self, cell: tuple[int, int], impostor_scores: np.ndarray, pair_count: int
    ) -> TailFit:
        """Return the offset and slope of raw score against -log2(FAR), for one grid cell.

        Both are weighted means of the cohort's estimate and the prior. The anchor's shift is
        limited (a limited translation estimator), so that the data prevails where the features
        or the speakers are unlike those of the shipped base.
        """
        anchor, tail = np.quantile(impostor_scores, [1 - 2.0**-ANCHOR_BITS, 1 - 2.0**-TAIL_BITS])
        slope = np.average(
            [(tail - anchor) / (TAIL_BITS - ANCHOR_BITS), self.slopes[cell]],
            weights=[pair_count, MIN_PAIR_COUNT],
        )
        # Long tests average out the words, which leaves the variance that few speakers miss.
        anchor += self.bias_bits * (1 + max(cell[1] - SHORT_TEST_COLUMN, 0) / 2) * slope
        if self.anchors is not None:
            speaker_count = 0.5 + np.sqrt(0.25 + pair_count)  # Solves n (n - 1) = pair_count.
            prior_weight = PRIOR_SPEAKER_COUNT / (PRIOR_SPEAKER_COUNT + speaker_count)
            max_shift = MAX_SHRINKAGE_BITS / speaker_count * slope
            anchor += np.clip(prior_weight * (self.anchors[cell] - anchor), -max_shift, max_shift)
        return TailFit(float(anchor - ANCHOR_BITS * slope), float(slope))
