"""Enrolment of many speakers from recordings. One failure does not stop the others."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from whovox.base import Base
from whovox.enrolment import Enrolment
from whovox.errors import AudioError, SpeakerError, TooLittleSpeechError, WhovoxError
from whovox.model import Model
from whovox.results import EnrolmentReport
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import Recording

type ErrorHandler = Callable[[WhovoxError], object]


def remove_duplicate_recordings(recordings: Iterable[Recording]) -> list[Recording]:
    """Return one recording for each speaker, resolved path and span, in the original order."""
    unique_recordings = {
        (recording.speaker, recording.path.resolve(), recording.span): recording
        for recording in recordings
    }
    return list(unique_recordings.values())


def check_distinct_names(corpora: Iterable[Path]) -> None:
    """Reject a name that is in two `corpora`: training sees two speakers, and enrolment one."""
    corpus_by_name: dict[str, Path] = {}
    for corpus in corpora:
        for name in dict.fromkeys(recording.speaker for recording in read_corpus(corpus)):
            if (first_corpus := corpus_by_name.setdefault(name, corpus)) != corpus:
                raise SpeakerError(
                    f"{first_corpus} and {corpus} each have a speaker {name!r}, and --enroll would "
                    "merge them; rename one, or put one person's recordings in one corpus"
                )


def accumulate_enrolments(
    recordings: Iterable[Recording],
    base: Base,
    *,
    channel: int | None = None,
    track: int | None = None,
    on_error: ErrorHandler,
) -> tuple[dict[str, Enrolment], set[str]]:
    """Return the enrolments of the speakers with a readable recording, and the failed speakers.

    A speaker has failed if any of their recordings is unreadable. `on_error` gets each error.
    """
    enrolments: dict[str, Enrolment] = {}
    failed_speakers = set()
    for recording in recordings:
        enrolment = enrolments.get(recording.speaker) or Enrolment(base)
        try:
            recording.add_to_enrolment(enrolment, channel=channel, track=track)
            enrolments[recording.speaker] = enrolment
        except AudioError as error:
            on_error(error)
            failed_speakers.add(recording.speaker)
    return enrolments, failed_speakers


def add_enrolments(
    model: Model,
    enrolments: Mapping[str, Enrolment],
    *,
    replace: bool,
    force: bool,
    on_error: ErrorHandler,
) -> list[EnrolmentReport]:
    """Add `enrolments` to `model`. `on_error` gets the error of each one that is rejected."""
    reports = []
    for name, enrolment in enrolments.items():
        try:
            reports.append(model.add(name, enrolment, replace=replace, force=force))
        except (SpeakerError, TooLittleSpeechError) as error:
            on_error(error)
    return reports
