"""Shuffles a corpus's speakers, groups them into cohorts, and records which ones are excluded."""

import os
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from whovox.enrolment import MIN_SPEECH_SECONDS
from whovox_trainer.data.corpus import Corpus, read_corpus
from whovox_trainer.data.recording import Recording, group_by_session, group_by_speaker
from whovox_trainer.errors import CorpusError
from whovox_trainer.evaluation.protocol import OTHER_SESSION
from whovox_trainer.workers import Progress, Workers

COHORT_SIZE = 40  # Speakers are scored only within a cohort, so the cost is linear in their number.
MIN_RELIABLE_SPEAKER_COUNT = 10


class _Excludable(typing.Protocol):
    @property
    def read_errors(self) -> list[str]: ...

    @property
    def exclusion_reason(self) -> str | None: ...


def group_into_cohorts[S](speakers: Iterable[S], cohort_size: int) -> Iterator[list[S]]:
    """Yield lists of `cohort_size` speakers. The last also takes the remainder.

    Only an input with fewer than `cohort_size` speakers gives a smaller cohort.
    """
    pending: list[S] = []
    for speaker in speakers:
        pending.append(speaker)
        if len(pending) == 2 * cohort_size:
            yield pending[:cohort_size]
            pending = pending[cohort_size:]
    if len(pending) > 1:
        yield pending


class EvaluationSpeakers:
    """The speakers of `corpus`, shuffled by `seed`. The attributes are final after `prepare_all`.

    `is_held_out` means that `corpus` is the held-out part of a training corpus, for the messages.
    """

    def __init__(self, corpus: Corpus, seed: int, *, is_held_out: bool = False) -> None:
        self._corpus_name = "the held-out set" if is_held_out else "the corpus"
        self._is_held_out = is_held_out
        if isinstance(corpus, str | os.PathLike):
            self._corpus_name, corpus = os.fspath(corpus), read_corpus(corpus, missing_ok=True)
        by_speaker = group_by_speaker(corpus)
        names = sorted(by_speaker)
        order = np.random.default_rng(seed).permutation(len(names))
        self._recordings_by_speaker = {names[index]: by_speaker[names[index]] for index in order}
        self.usable_count = 0
        self.exclusions: dict[str, str] = {}  # The reason, by speaker name.
        self.read_errors: list[str] = []

    def prepare_all[S, R: _Excludable](
        self,
        prepare_speaker: Callable[[S, list[Recording]], R],
        settings: S,
        workers: Workers,
        progress: Progress,
    ) -> Iterator[R]:
        """Yield `prepare_speaker(settings, recordings)` for each speaker that it does not exclude.

        Raises CorpusError at the end if fewer than 2 speakers were yielded.
        """
        by_speaker = self._recordings_by_speaker
        results = workers.map(prepare_speaker, settings, by_speaker.values())
        for done_count, (name, speaker) in enumerate(zip(by_speaker, results, strict=True), 1):
            progress("Scoring speakers", done_count, len(by_speaker))
            self.read_errors.extend(speaker.read_errors)
            if speaker.exclusion_reason:
                self.exclusions[name] = speaker.exclusion_reason
            else:
                self.usable_count += 1
                yield speaker
        self.exclusions = dict(sorted(self.exclusions.items()))
        self.read_errors = sorted(set(self.read_errors))
        if self.usable_count < 2:
            remedy = next(iter(self.read_errors), "add recordings, or enroll more seconds of them")
            raise CorpusError(
                f"{self._corpus_name} has {self.usable_count} of the 2 speakers that an evaluation "
                f"needs, each with {MIN_SPEECH_SECONDS:g} s of speech to enroll and more audio to "
                f"test; {remedy}"
            )

    def generate_notes(
        self, speaker_count_by_condition: Mapping[str, int], silent_clip_count: int
    ) -> Iterator[str]:
        """Yield a sentence for each property of the corpus that limits the results."""
        noun = "held-out speaker" if self._is_held_out else "speaker"
        if OTHER_SESSION not in speaker_count_by_condition:
            yield (
                f"{self._explain_single_session(noun)} Every test clip comes from the enrolment "
                "session, so expect higher error rates on another day or microphone."
            )
        elif (tested_count := speaker_count_by_condition[OTHER_SESSION]) < self.usable_count:
            yield (
                f"Only {tested_count:,} of the {self.usable_count:,} {noun}s have test clips from "
                "another session."
            )
        if self.exclusions:
            yield f"{noun.capitalize()}s excluded for too little speech: {len(self.exclusions):,}."
        if silent_clip_count:
            yield f"Test clips without speech, which count as errors: {silent_clip_count:,}."
        if self.usable_count < MIN_RELIABLE_SPEAKER_COUNT:
            yield (
                f"With only {self.usable_count} {noun}s, the confidence intervals are unreliable. "
                f"Use at least {MIN_RELIABLE_SPEAKER_COUNT}."
            )

    def _explain_single_session(self, noun: str) -> str:
        """Return why no speaker was tested in another session."""
        sessions_by_speaker = map(group_by_session, self._recordings_by_speaker.values())
        if any(len(sessions) > 1 for sessions in sessions_by_speaker):
            return f"No {noun} has enough readable audio in two sessions."
        if self._is_held_out:
            return "No held-out speaker has two sessions, though the training speakers may have."
        return "The corpus cannot be split by session, because no speaker has two sessions."
