"""Evaluates bases on a corpus: closed-set identification, verification and open-set thresholds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from whovox.base import DEFAULT_BASE, Base
from whovox.kernels.parameters import SpeakerTemplate
from whovox.model import PathLike
from whovox.scoring import Scorer, convert_to_bits
from whovox_trainer.data.corpus import Corpus
from whovox_trainer.evaluation import open_set
from whovox_trainer.evaluation.identification import ConditionResult
from whovox_trainer.evaluation.open_set import OpenSetResult
from whovox_trainer.evaluation.protocol import CONDITIONS, OTHER_SESSION, Protocol
from whovox_trainer.evaluation.score_matrix import ScoreMatrix, score_cohort
from whovox_trainer.evaluation.speaker_trials import prepare_speaker
from whovox_trainer.evaluation.speakers import (
    COHORT_SIZE,
    EvaluationSpeakers,
    group_into_cohorts,
)
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers

MIN_EXPECTED_FALSE_ACCEPTS = 10  # With fewer, a note says that the chosen threshold is imprecise.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The results of one base on a corpus."""

    base: Base
    protocol: Protocol
    speaker_count: int
    conditions: dict[str, ConditionResult]  # "other_session" is first, if the corpus has it.
    default: OpenSetResult  # At the base's default threshold, on all speakers.
    chosen: OpenSetResult | None  # At the threshold for the target FAR, on the validation half.
    safer_threshold: float | None  # Set if the validation half needs a higher one. Not validated.
    exclusions: dict[str, str]  # The reason, by speaker name.
    unreadable: list[str]  # An error message for each unreadable file.
    notes: list[str]  # Limitations of the results.

    def describe(self) -> dict[str, object]:
        """Return the results as a JSON object, with rates in percent."""
        return {
            "base": self.base.describe()["fingerprint"],
            "speakers": self.speaker_count,
            "split_by_session": OTHER_SESSION in self.conditions,
            "conditions": {name: result.describe() for name, result in self.conditions.items()},
            "false_accept_percent": round(100 * self.protocol.false_accept, 6),
            "default": self.default.describe(),
            "chosen": self.chosen and self.chosen.describe(),
            "safer_threshold": self.safer_threshold,
            "left_out": self.exclusions,
            "unreadable": self.unreadable,
            "notes": self.notes,
        }


def evaluate(
    corpus: Corpus,
    base: Base | PathLike = DEFAULT_BASE,
    protocol: Protocol | None = None,
    *,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> Evaluation:
    """Enroll each speaker of `corpus` from part of their audio, and test on the rest."""
    return evaluate_bases(corpus, [Base.load(base)], protocol or Protocol(), workers, progress)[0]


@dataclass(eq=False)
class _BaseScores:
    """One base's scores, with an entry for each cohort."""

    base: Base
    matrices: list[dict[str, ScoreMatrix]] = field(default_factory=list)  # by condition
    open_set_trials: list[np.ndarray] = field(default_factory=list)
    # Any one enrolled set, whose size determines the default threshold.
    enrolled_templates: list[SpeakerTemplate] = field(default_factory=list)


def evaluate_bases(
    corpus: Corpus,
    bases: Sequence[Base],
    protocol: Protocol,
    workers: Workers | None,
    progress: Progress,
    *,
    is_held_out: bool = False,
) -> list[Evaluation]:
    """Evaluate each of `bases` on the same speakers, clips, cohorts and enrolled sets.

    `is_held_out` means that `corpus` is the held-out part of a training corpus, for the notes.
    """
    speakers = EvaluationSpeakers(corpus, protocol.seed, is_held_out=is_held_out)
    scores_by_base, speaker_offset = [_BaseScores(base) for base in bases], 0
    cohort_size = max(COHORT_SIZE, open_set.count_required_speakers(protocol.enrolled))
    with use_workers(workers) as pool:
        prepared = speakers.prepare_all(prepare_speaker, (bases, protocol), pool, progress)
        for prepared_cohort in group_into_cohorts(prepared, cohort_size):
            set_size = open_set.limit_set_size(protocol.enrolled, len(prepared_cohort))
            for base_index, scores in enumerate(scores_by_base):
                cohort = [speaker.trials_by_base[base_index] for speaker in prepared_cohort]
                scores.matrices.append(score_cohort(scores.base, cohort, speaker_offset))
                trials = open_set.run_trials(scores.base, cohort, speaker_offset, set_size)
                scores.open_set_trials.append(trials)
                scores.enrolled_templates = [speaker.templates[-1] for speaker in cohort[:set_size]]
            speaker_offset += len(prepared_cohort)
    return [_summarise_scores(scores, protocol, speakers) for scores in scores_by_base]


def _summarise_scores(
    scores: _BaseScores, protocol: Protocol, speakers: EvaluationSpeakers
) -> Evaluation:
    conditions = {
        name: ConditionResult.from_matrices(matrices)
        for name in CONDITIONS
        if (matrices := [cohort[name] for cohort in scores.matrices if name in cohort])
    }
    templates = SpeakerTemplate.stack(scores.enrolled_templates)
    set_size, target_far = len(templates), protocol.false_accept
    trials = np.concatenate(scores.open_set_trials)
    default_q8 = Scorer(scores.base, templates).threshold_q8
    default = OpenSetResult.from_trials(trials, convert_to_bits(default_q8), default_q8, set_size)

    tuning_impostors = trials[trials["is_tuning"] & ~trials["is_target"]]
    validation_trials = trials[~trials["is_tuning"]]
    chosen = safer_threshold = None
    if (threshold := open_set.choose_threshold(tuning_impostors, target_far)) is not None:
        threshold_q8 = Scorer(scores.base, templates, threshold).threshold_q8
        chosen = OpenSetResult.from_trials(validation_trials, threshold, threshold_q8, set_size)
        if chosen.strangers_named.value > target_far:
            validation_impostors = validation_trials[~validation_trials["is_target"]]
            safer_threshold = open_set.choose_threshold(validation_impostors, target_far)
    notes = [
        *speakers.generate_notes(
            {name: result.speaker_count for name, result in conditions.items()},
            sum(result.silent_clip_count for result in conditions.values()),
        ),
        *_generate_threshold_notes(
            protocol, speakers.usable_count, tuning_impostors, set_size, is_chosen=bool(chosen)
        ),
    ]
    return Evaluation(
        base=scores.base,
        protocol=protocol,
        speaker_count=speakers.usable_count,
        conditions=conditions,
        default=default,
        chosen=chosen,
        safer_threshold=safer_threshold,
        exclusions=speakers.exclusions,
        unreadable=speakers.read_errors,
        notes=notes,
    )


def _generate_threshold_notes(
    protocol: Protocol,
    speaker_count: int,
    tuning_impostors: np.ndarray,
    set_size: int,
    *,
    is_chosen: bool,
) -> Iterator[str]:
    target_far = protocol.false_accept
    target_text = f"a false acceptance rate (FAR) of {100 * target_far:g}%"
    if set_size < protocol.enrolled:
        required_count = open_set.count_required_speakers(protocol.enrolled)
        yield (
            f"The open-set results are for an enrolled set of {set_size}. The requested set of "
            f"{protocol.enrolled:,} needs {required_count:,} speakers, and {speaker_count:,} are "
            "usable."
        )
    if speaker_count < open_set.MIN_TUNING_SPEAKER_COUNT:
        yield (
            "No threshold was chosen, because choosing and validating one needs at least "
            f"{open_set.MIN_TUNING_SPEAKER_COUNT} speakers."
        )
    elif not is_chosen:
        yield (
            f"No threshold was chosen, because {target_text} needs {math.ceil(1 / target_far):,} "
            f"impostor trials with speech, and there were {len(tuning_impostors):,} in total. Add "
            "recordings, or raise the target FAR."
        )
    else:
        # An impostor's clips against one enrolled set are correlated, so count the pairs.
        pair_count = len(set(tuning_impostors[["speaker_index", "set_index"]].tolist()))
        if pair_count * target_far < MIN_EXPECTED_FALSE_ACCEPTS:
            required_count = math.ceil(MIN_EXPECTED_FALSE_ACCEPTS / target_far)
            yield (
                f"The chosen threshold is imprecise. Estimating {target_text} needs about "
                f"{required_count:,} pairs of an impostor (a speaker who is not enrolled) and an "
                f"enrolled set, and there were {pair_count:,}. Add speakers, because more clips of "
                "the same speakers add no pairs."
            )
