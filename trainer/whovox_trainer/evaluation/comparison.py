"""Compares several bases on identical trials."""

from collections.abc import Mapping
from dataclasses import dataclass

from whovox.base import Base
from whovox.model import PathLike
from whovox_trainer.data.corpus import Corpus
from whovox_trainer.errors import TrainingError
from whovox_trainer.evaluation.corpus_evaluation import Evaluation, evaluate_bases
from whovox_trainer.evaluation.protocol import Protocol
from whovox_trainer.evaluation.trial_scoring import (
    ResolvedTrials,
    TrialScores,
    score_resolved_trials,
)
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers

MAX_BASE_COUNT = 6  # The number of colours in `plotting.COLOURS`.


@dataclass(frozen=True, eq=False)
class Comparison[R: (Evaluation, TrialScores)]:
    """The result of each base, by its name."""

    results: dict[str, R]

    @property
    def unreadable(self) -> list[str]:
        """An error message for each file that could not be read."""
        return sorted({error for result in self.results.values() for error in result.unreadable})

    @property
    def notes(self) -> list[str]:
        """Each note once. One that does not apply to every base starts with the bases' names."""
        names_by_note: dict[str, list[str]] = {}
        for name, result in self.results.items():
            for note in result.notes:
                names_by_note.setdefault(note, []).append(name)
        return [
            note if len(names) == len(self.results) else f"{', '.join(names)}: {note}"
            for note, names in names_by_note.items()
        ]

    def describe(self) -> dict[str, object]:
        """Return a JSON object that contains each base's object as in a separate evaluation."""
        return {
            "bases": {name: result.describe() for name, result in self.results.items()},
            "unreadable": self.unreadable,
            "notes": self.notes,
        }


def compare_on_corpus(
    corpus: Corpus,
    bases: Mapping[str, Base | PathLike],
    protocol: Protocol | None = None,
    *,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> Comparison[Evaluation]:
    """Run `evaluate` for the named `bases`, on the speakers that every one of them can enroll."""
    results = evaluate_bases(corpus, _load_bases(bases), protocol or Protocol(), workers, progress)
    return Comparison(dict(zip(bases, results, strict=True)))


def compare_on_trials(
    trials: PathLike,
    corpus: PathLike,
    bases: Mapping[str, Base | PathLike],
    *,
    enrolment_corpus: PathLike | None = None,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> Comparison[TrialScores]:
    """Run `score_trials` for the named `bases`. `trials` is read once, so it may be a pipe."""
    loaded_bases = _load_bases(bases)
    resolved_trials = ResolvedTrials(trials, corpus, enrolment_corpus)
    with use_workers(workers) as pool:
        results = [
            score_resolved_trials(resolved_trials, base, None, pool, progress)
            for base in loaded_bases
        ]
    return Comparison(dict(zip(bases, results, strict=True)))


def _load_bases(bases: Mapping[str, Base | PathLike]) -> list[Base]:
    if not 1 <= len(bases) <= MAX_BASE_COUNT:
        raise TrainingError(f"bases has {len(bases)} entries, expected 1 to {MAX_BASE_COUNT}")
    return [Base.load(base) for base in bases.values()]
