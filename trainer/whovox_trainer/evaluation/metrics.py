"""Error rates from scores, with confidence intervals that are clustered by speaker."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

TARGET_PRIORS = (0.01, 0.05)  # Published VoxCeleb results state minDCF at these priors.


@dataclass(frozen=True)
class Rate:
    """A rate from 0 to 1, and the bounds of its 95% confidence interval."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        digits = 2 if self.high < 0.05 else 1
        return (
            f"{self.value:.{digits}%} ({100 * self.low:.{digits}f} to {100 * self.high:.{digits}f})"
        )

    def describe(self) -> dict[str, float]:
        """Return the rate and its bounds as a JSON object, in percent."""
        fractions = {"percent": self.value, "low": self.low, "high": self.high}
        return {key: round(100 * fraction, 3) for key, fraction in fractions.items()}


def estimate_rate(
    outcomes: np.ndarray,
    test_speakers: np.ndarray,
    enrolled_speakers: np.ndarray | None = None,
    *,
    weights: np.ndarray | None = None,
    max_trial_count: int | None = None,
) -> Rate:
    """Return the weighted mean of `outcomes`, from 0 to 1 per trial, with its confidence interval.

    `test_speakers` and `enrolled_speakers` are the speaker indices of the two sides of each trial.
    One speaker's trials are correlated, so the variance comes from each speaker's sum of residuals.
    It gives the effective number of independent trials, at most `max_trial_count`. The interval is
    the Clopper-Pearson interval for that number, with Korn and Graubard's correction for few
    degrees of freedom.
    """
    trial_count = len(outcomes)
    weights = np.full(trial_count, 1 / trial_count) if weights is None else weights / weights.sum()
    value = float(np.clip(np.sum(weights * outcomes), 0, 1))
    degrees_of_freedom = np.count_nonzero(np.bincount(test_speakers)) - 1
    if degrees_of_freedom < 1:
        return Rate(value, 0.0, 1.0)
    residuals = weights * (outcomes - value)
    if enrolled_speakers is None:
        enrolled_speakers = test_speakers
    speaker_count = max(test_speakers.max(), enrolled_speakers.max()) + 1
    is_impostor = enrolled_speakers != test_speakers
    residual_sums = np.bincount(test_speakers, residuals, speaker_count)
    residual_sums += np.bincount(enrolled_speakers, residuals * is_impostor, speaker_count)
    variance = np.sum(residual_sums**2) * (degrees_of_freedom + 1) / degrees_of_freedom
    effective_count = float(max_trial_count or trial_count)
    if variance > 1e-18:
        effective_count = min(effective_count, value * (1 - value) / variance)
    effective_count *= (special.ndtri(0.975) / special.stdtrit(degrees_of_freedom, 0.975)) ** 2
    positives, negatives = value * effective_count, (1 - value) * effective_count
    low = special.betaincinv(positives, negatives + 1, 0.025) if positives > 1e-9 else 0
    high = special.betaincinv(positives + 1, negatives, 0.975) if negatives > 1e-9 else 1
    return Rate(value, float(low), float(high))


def compute_identification_errors(
    scores: np.ndarray, target_indices: np.ndarray, candidate_count: int
) -> np.ndarray:
    """Return each clip's probability of a closed-set identification error. A tie is an error.

    `scores` is (clips, speakers), and `target_indices` is the column of each clip's true speaker.
    The probability is over all sets of `candidate_count` speakers that include the true one.
    """
    target_scores = scores[np.arange(len(target_indices)), target_indices, None]
    lower_counts = (scores < target_scores).sum(axis=1)
    set_count = special.comb(scores.shape[1] - 1, candidate_count - 1)
    errors: np.ndarray = 1 - special.comb(lower_counts, candidate_count - 1) / set_count
    return errors


@dataclass(frozen=True, eq=False)
class Detection:
    """The detection error trade-off (DET). A trial is accepted if its score reaches the threshold.

    The arrays have an entry for each distinct score in ascending order, and one for infinity.
    """

    thresholds: np.ndarray
    target_counts: np.ndarray  # The number of target trials with exactly this score.
    impostor_counts: np.ndarray
    miss_rates: np.ndarray  # The fraction of target trials below this score.
    false_accept_rates: np.ndarray  # The fraction of impostor trials at or above it.
    eer: Rate

    @classmethod
    def from_scores(
        cls,
        scores: np.ndarray,
        is_target: np.ndarray,
        test_speakers: np.ndarray,
        enrolled_speakers: np.ndarray,
    ) -> Self:
        """Return the DET of trials of both classes. A trial without speech scores -inf."""
        thresholds = np.append(np.unique(scores), np.inf)
        target_counts, impostor_counts = (
            np.bincount(np.searchsorted(thresholds, scores[mask]), minlength=len(thresholds))
            for mask in (is_target, ~is_target)
        )
        target_total, impostor_total = target_counts.sum(), impostor_counts.sum()
        miss_rates = (target_counts.cumsum() - target_counts) / target_total
        false_accept_rates = impostor_counts[::-1].cumsum()[::-1] / impostor_total

        # The rates cross within the trials of one score, so those are accepted fractionally.
        differences = miss_rates - false_accept_rates
        index = int(np.flatnonzero(differences < 0)[-1])
        fraction = differences[index + 1] / (differences[index + 1] - differences[index])
        accepted = np.where(scores == thresholds[index], fraction, scores > thresholds[index])
        eer = estimate_rate(
            np.where(is_target, 1 - accepted, accepted),
            test_speakers,
            enrolled_speakers,
            weights=np.where(is_target, 1 / target_total, 1 / impostor_total),
            max_trial_count=2 * int(min(target_total, impostor_total)),
        )
        return cls(thresholds, target_counts, impostor_counts, miss_rates, false_accept_rates, eer)

    def min_dcf(self, prior: float) -> float:
        """Return the normalised minimum detection cost at the target `prior`, with unit costs."""
        costs = prior * self.miss_rates + (1 - prior) * self.false_accept_rates
        return float(costs.min() / min(prior, 1 - prior))

    def describe(self) -> dict[str, object]:
        """Return the trial counts, the EER and minDCF as a JSON object."""
        return {
            "target_trials": int(self.target_counts.sum()),
            "impostor_trials": int(self.impostor_counts.sum()),
            "eer": self.eer.describe(),
            "min_dcf": {str(prior): round(self.min_dcf(prior), 4) for prior in TARGET_PRIORS},
        }
