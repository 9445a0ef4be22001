"""Formats trial scores, with one score per base, for a scores file or for JSON."""

import math
import re
from collections.abc import Callable, Iterator, Mapping

from whovox.storage.output_kinds import SCORES_HEADER
from whovox_trainer.evaluation.trial_scoring import TrialScores


def format_score_lines(
    results: Mapping[str, TrialScores], escape_name: Callable[[str], str] = str
) -> Iterator[str]:
    """Yield Kaldi's score format for one base, or a header and a column for each of several.

    `escape_name` is applied to each base's name in the header.
    """
    if len(results) > 1:
        yield " ".join(
            [SCORES_HEADER, *(re.sub(r"\s", "_", escape_name(name)) for name in results)]
        )
    # A GMM-UBM log-likelihood ratio spans only a few bits per frame.
    digits = 4 if any(result.is_gmm_ubm for result in results.values()) else 2
    for enrolment, test, scores in _iterate_trials(results):
        yield " ".join([enrolment, test, *(f"{score:.{digits}f}" for score in scores)])


def describe_trials(results: Mapping[str, TrialScores]) -> Iterator[dict[str, object]]:
    """Yield a JSON object for each trial. A score that is not finite is None."""
    for enrolment, test, scores in _iterate_trials(results):
        values = [score if math.isfinite(score) else None for score in scores]
        by_base = dict(zip(results, values, strict=True))
        fields = {"scores": by_base} if len(results) > 1 else {"score": values[0]}
        yield {"enrolment": enrolment, "test": test, **fields}


def _iterate_trials(results: Mapping[str, TrialScores]) -> Iterator[tuple[str, str, list[float]]]:
    for trial_by_base in zip(*results.values(), strict=True):
        enrolment, test, _ = trial_by_base[0]
        yield enrolment, test, [score for _, _, score in trial_by_base]
