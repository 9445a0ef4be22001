"""Scores a VoxCeleb or Kaldi trial list, so that results are comparable with published ones."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from whovox.base import DEFAULT_BASE, Base
from whovox.enrolment import MIN_SPEECH_SECONDS, Enrolment
from whovox.errors import AudioError
from whovox.kernels.parameters import SpeakerTemplate
from whovox.model import PathLike
from whovox.scoring import Scorer, SpeechStatistics, compute_template
from whovox_trainer.data.kaldi import is_kaldi_directory, read_kaldi_directory
from whovox_trainer.data.recording import Recording
from whovox_trainer.data.trial_list import TrialList, read_trial_list
from whovox_trainer.errors import CorpusError
from whovox_trainer.evaluation.metrics import Detection
from whovox_trainer.mixture import Mixture
from whovox_trainer.mixture.map_adaptation import adapt_means, compute_log_likelihood_ratios
from whovox_trainer.sketch.speech_features import extract_features
from whovox_trainer.workers import Progress, Workers, ignore_progress, use_workers

type _Resolver = Callable[[str], Sequence[Recording]]  # From a name in the list to its audio.


@dataclass(frozen=True, eq=False)
class TrialScores:
    """One score per trial: -inf if a side has no speech, and NaN if a side is unreadable."""

    base: Base
    trials: TrialList
    scores: np.ndarray
    detection: Detection | None  # None unless both target and impostor trials were scored.
    unreadable: list[str]  # An error message for each unreadable file.
    notes: list[str]  # Limitations of the results.
    is_gmm_ubm: bool = False  # The scores are log-likelihood ratios in bits per frame.

    def __iter__(self) -> Iterator[tuple[str, str, float]]:
        """Yield each trial's enrolment name, test name and score, in the list's order."""
        names, sides = self.trials.names, (self.trials.enrolment_indices, self.trials.test_indices)
        for enrolment_index, test_index, score in zip(*sides, self.scores, strict=True):
            yield names[enrolment_index], names[test_index], float(score)

    def describe(self) -> dict[str, object]:
        """Return the results without the scores as a JSON object, with rates in percent."""
        return {
            "base": self.base.describe()["fingerprint"],
            "trials": len(self.scores),
            "unscored_trials": int(np.isnan(self.scores).sum()),
            **(self.detection.describe() if self.detection else {}),
            "unreadable": self.unreadable,
            "notes": self.notes,
        }


def score_trials(
    trials: PathLike,
    corpus: PathLike,
    base: Base | PathLike = DEFAULT_BASE,
    *,
    enrolment_corpus: PathLike | None = None,
    ubm: Mixture | None = None,
    workers: Workers | None = None,
    progress: Progress = ignore_progress,
) -> TrialScores:
    """Score the list file `trials`, whose names are paths in `corpus` or its Kaldi utterances.

    Enrolment sides are resolved in `enrolment_corpus`, which defaults to `corpus`. In a Kaldi
    directory, one may name a speaker, who is enrolled from all their utterances that the list never
    tests. With a `ubm` on the features of `base`, the scores are GMM-UBM log-likelihood ratios.
    """
    base = Base.load(base)
    resolved_trials = ResolvedTrials(trials, corpus, enrolment_corpus)
    with use_workers(workers) as pool:
        return score_resolved_trials(resolved_trials, base, ubm, pool, progress)


class ResolvedTrials:
    """The trial list at `trials_path`, and the recordings that its names refer to."""

    def __init__(
        self, trials_path: PathLike, corpus: PathLike, enrolment_corpus: PathLike | None
    ) -> None:
        self.trial_list = trial_list = read_trial_list(Path(trials_path))
        test_directory = Path(corpus)
        enrolment_directory = test_directory if enrolment_corpus is None else Path(enrolment_corpus)
        test_names, enrolment_names = (
            {trial_list.names[index] for index in np.unique(sides)}
            for sides in (trial_list.test_indices, trial_list.enrolment_indices)
        )
        is_same_directory = enrolment_directory.resolve() == test_directory.resolve()
        excluded_names = test_names if is_same_directory else set()
        self.resolve_test = _create_resolver(test_directory, test_names, trials_path, None)
        self.resolve_enrolment = _create_resolver(
            enrolment_directory, enrolment_names, trials_path, excluded_names
        )


def score_resolved_trials(
    trials: ResolvedTrials, base: Base, ubm: Mixture | None, workers: Workers, progress: Progress
) -> TrialScores:
    """Score `trials`. Only templates stay in memory, and each test side is processed once."""
    trial_list, names = trials.trial_list, trials.trial_list.names
    system = _GmmUbmSystem(base, ubm) if ubm else _RuntimeSystem(base)
    read_errors: set[str] = set()

    def sort_by_path(sides: np.ndarray, resolve: _Resolver) -> list[int]:
        """Return the distinct name indices by path, so that a file's segments share a decoding."""
        indices: list[int] = np.unique(sides).tolist()
        return sorted(indices, key=lambda index: str(resolve(names[index])[0].path))

    templates, speech_seconds = system.allocate_templates(len(names)), np.full(len(names), np.nan)
    indices = sort_by_path(trial_list.enrolment_indices, trials.resolve_enrolment)
    enrolment_jobs = (trials.resolve_enrolment(names[index]) for index in indices)
    enrolments = workers.map(_enroll_side, system, enrolment_jobs)
    for job_index, (template, seconds, errors) in enumerate(enrolments):
        templates[indices[job_index]], speech_seconds[indices[job_index]] = template[0], seconds
        read_errors.update(errors)
        progress("Enrolling", job_index + 1, len(indices))

    scores = np.full(len(trial_list.test_indices), np.nan)
    trial_order = np.argsort(trial_list.test_indices, kind="stable")
    starts = np.searchsorted(trial_list.test_indices, np.arange(len(names) + 1), sorter=trial_order)
    indices = sort_by_path(trial_list.test_indices, trials.resolve_test)
    trials_by_job = [trial_order[starts[index] : starts[index + 1]] for index in indices]
    test_jobs = (
        (
            trials.resolve_test(names[index])[0],
            templates[trial_list.enrolment_indices[trial_indices]],
        )
        for index, trial_indices in zip(indices, trials_by_job, strict=True)
    )
    for job_index, (job_scores, errors) in enumerate(workers.map(_score_side, system, test_jobs)):
        scores[trials_by_job[job_index]] = job_scores
        read_errors.update(errors)
        progress("Scoring", job_index + 1, len(indices))

    enrolment_seconds = speech_seconds[trial_list.enrolment_indices]
    scores[(enrolment_seconds == 0) & ~np.isnan(scores)] = -np.inf
    scores[np.isnan(enrolment_seconds)] = np.nan
    detection = _compute_detection(trial_list, scores)
    notes = list(_generate_notes(scores, speech_seconds, detection))
    return TrialScores(base, trial_list, scores, detection, sorted(read_errors), notes, bool(ubm))


@dataclass(frozen=True)
class _RuntimeSystem:
    """The scores of `Model.enroll` and `Model.identify`."""

    base: Base

    def allocate_templates(self, count: int) -> np.ndarray:
        return SpeakerTemplate.stack([SpeakerTemplate()]).repeat(count)

    def enroll_speaker(
        self, recordings: Sequence[Recording], read_errors: list[str]
    ) -> tuple[np.ndarray, float]:
        enrolment = Enrolment(self.base, check_speakers=False)
        for recording in recordings:
            with _collect_audio_error(read_errors):
                recording.add_to_enrolment(enrolment)
        template = compute_template(self.base, enrolment.stats)
        return SpeakerTemplate.stack([template]), enrolment.seconds

    def score_recording(self, recording: Recording, templates: np.ndarray) -> list[float]:
        statistics = SpeechStatistics.from_blocks(self.base, recording.read_blocks())
        return Scorer(self.base, templates).score_utterance(statistics).scores


@dataclass(frozen=True)
class _GmmUbmSystem:
    """GMM-UBM scores. A template is a speaker's MAP-adapted means."""

    base: Base
    ubm: Mixture

    def allocate_templates(self, count: int) -> np.ndarray:
        return np.zeros((count, *self.ubm.means.shape), np.float32)

    def enroll_speaker(
        self, recordings: Sequence[Recording], read_errors: list[str]
    ) -> tuple[np.ndarray, float]:
        features = [extract_features(self.base, [])]  # It gives the shape if all are unreadable.
        for recording in recordings:
            with _collect_audio_error(read_errors):
                features.append(extract_features(self.base, recording.read_blocks()))
        frames = np.concatenate(features)
        return adapt_means(self.ubm, frames).means[None], len(frames) * self.base.frame_seconds

    def score_recording(self, recording: Recording, templates: np.ndarray) -> list[float]:
        frames = extract_features(self.base, recording.read_blocks())
        return list(compute_log_likelihood_ratios(self.ubm, templates, frames))


@contextmanager
def _collect_audio_error(read_errors: list[str]) -> Generator[None]:
    try:
        yield
    except AudioError as error:
        read_errors.append(str(error))


def _enroll_side(
    system: _RuntimeSystem | _GmmUbmSystem, recordings: Sequence[Recording]
) -> tuple[np.ndarray, float, list[str]]:
    """Return an array of one template, its seconds of speech (NaN if unreadable) and any errors."""
    read_errors: list[str] = []
    template, seconds = system.enroll_speaker(recordings, read_errors)
    return template, seconds if len(read_errors) < len(recordings) else np.nan, read_errors


def _score_side(
    system: _RuntimeSystem | _GmmUbmSystem, job: tuple[Recording, np.ndarray]
) -> tuple[list[float], list[str]]:
    """Return a recording's score against each template (NaN if unreadable) and any errors."""
    recording, templates = job
    try:
        return system.score_recording(recording, templates), []
    except AudioError as error:
        return [np.nan] * len(templates), [str(error)]


def _create_resolver(
    directory: Path, names: set[str], trials_path: PathLike, excluded_names: set[str] | None
) -> _Resolver:
    """Return the resolver of `names` in `directory`, or raise CorpusError if they are not there.

    Unless `excluded_names` is None, a Kaldi speaker resolves to their utterances outside it.
    """
    if not is_kaldi_directory(directory):
        if not any((directory / name).is_file() for name in names):
            raise CorpusError(
                f"{os.fspath(trials_path)} names files such as {min(names)!r}, and {directory} has "
                "none of them; give the directory that the list's paths are relative to, or a "
                "Kaldi data directory"
            )
        return lambda name: [Recording(directory / name, name)]
    utterances = read_kaldi_directory(directory)
    by_name = {name: [recording] for name, recording in utterances.items() if name in names}
    if excluded_names is not None:
        for name, recording in utterances.items():
            if name not in excluded_names and recording.speaker not in utterances:
                by_name.setdefault(recording.speaker, []).append(recording)
    if missing_names := names - by_name.keys():
        alternative = "" if excluded_names is None else " or a speaker with an untested utterance"
        raise CorpusError(
            f"{os.fspath(trials_path)} names {min(missing_names)!r}, which is not an utterance"
            f"{alternative} in {directory}; check that the list belongs to that directory"
        )
    return by_name.__getitem__


def _compute_detection(trial_list: TrialList, scores: np.ndarray) -> Detection | None:
    is_scored, is_target = ~np.isnan(scores), trial_list.is_target
    if is_target is None or len(np.unique(is_target[is_scored])) < 2:
        return None
    # A list has no speaker labels, but sides that target trials connect are one speaker.
    edges = trial_list.enrolment_indices[is_target], trial_list.test_indices[is_target]
    graph = coo_array((np.ones(len(edges[0])), edges), shape=(len(trial_list.names),) * 2)
    speaker_by_name = connected_components(graph, directed=False)[1]
    return Detection.from_scores(
        scores[is_scored],
        is_target[is_scored],
        speaker_by_name[trial_list.test_indices[is_scored]],
        speaker_by_name[trial_list.enrolment_indices[is_scored]],
    )


def _generate_notes(
    scores: np.ndarray, speech_seconds: np.ndarray, detection: Detection | None
) -> Iterator[str]:
    if detection is None:
        yield (
            "The equal error rate (EER) and minDCF were not computed, because they need labelled "
            "target and impostor trials."
        )
    if count := np.isnan(scores).sum():
        yield f"Trials excluded from the metrics because a file is unreadable: {count:,}."
    if count := np.isneginf(scores).sum():
        yield f"Trials in which a side has no speech, which count as rejected: {count:,}."
    if count := (speech_seconds < MIN_SPEECH_SECONDS).sum():
        yield (
            f"Enrolments that were scored with less than the {MIN_SPEECH_SECONDS:g} s of speech "
            f"that `enroll` requires: {count:,}."
        )
