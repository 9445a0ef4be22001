"""A model: a base model with enrolled speakers."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
import platformdirs

from whovox.audio import SAMPLE_RATE, Audio, read_blocks
from whovox.base import DEFAULT_BASE, Base, find_base_file
from whovox.diarisation.comparison import compute_duration_allowance
from whovox.diarisation.turns import find_turns
from whovox.enrolled_set import EnrolledSet, resolve_threshold
from whovox.enrolment import MIN_ADDED_SPEECH_SECONDS, MIN_SPEECH_SECONDS, Enrolment
from whovox.errors import (
    ModelError,
    SpeakerError,
    SpeakerMismatchError,
    TooLittleSpeechError,
    WhovoxError,
)
from whovox.kernels.recognition.calibration import MIN_TEST_FRAMES
from whovox.results import Decision, EnrolmentReport, Turn, Verdict
from whovox.scoring import (
    SpeechStatistics,
    compute_embedding,
    convert_to_bits,
    merge_enrolment_stats,
)
from whovox.speaker_check import OTHER_RECORDING_BITS
from whovox.speaker_names import normalise_name
from whovox.speech_frames import FrameRecorder
from whovox.storage.locking import InstanceLock, lock_file
from whovox.storage.model_file import read_model_file
from whovox.storage.output_file import OutputFile, write_output
from whovox.storage.output_kinds import MODEL
from whovox.stream import Stream
from whovox.time_ranges import TimeRange

type PathLike = str | os.PathLike[str]

MAX_CLUSTERS = 100  # that a caller can request

# The model of each open `edit` block, by resolved path. It alone may save without the file's lock.
_edited_models: dict[Path, Model] = {}


def default_model_path() -> Path:
    """Return `WHOVOX_MODEL` if it is set, or else a file in the user's data directory."""
    path = os.environ.get("WHOVOX_MODEL")
    return Path(path) if path else platformdirs.user_data_path("whovox") / "model.wvx"


class Model:
    """Enrolls and identifies speakers. Changes stay in memory until it is saved.

    `audio` is the path of a file, an open binary file, or an array of shape (samples,) or
    (samples, channels) with its sample `rate` in Hz. `channel` and `track` each select one, counted
    from 1. `threshold` is in bits, and replaces the calibrated default. `closed_set` accepts the
    best speaker whenever there is speech. Any number of threads may share a model.
    """

    def __init__(self, base: Base | PathLike = DEFAULT_BASE) -> None:
        """Create a model without speakers from a shipped base's name, a model file or a `Base`."""
        self._base_source_path: Path | None = None  # The file of `base`, if it has speakers.
        if not isinstance(base, Base):
            source = _read_enrolled_set(path := find_base_file(base))
            base, self._base_source_path = source.base, path.resolve() if source.names else None
        self.enrolled_set = EnrolledSet(base)  # A writer replaces it while holding `_lock`.
        self._lock = InstanceLock()

    def __repr__(self) -> str:
        speaker_count = len(self.enrolled_set.names)
        return f"<Model of base {self.base.fingerprint:08x}, speakers: {speaker_count}>"

    @classmethod
    def from_enrolled_set(cls, enrolled_set: EnrolledSet) -> Self:
        """Return a model with the base and the speakers of `enrolled_set`."""
        model = cls(enrolled_set.base)
        model.enrolled_set = enrolled_set
        return model

    @classmethod
    def load(cls, path: PathLike | None = None) -> Self:
        """Return the model in the file at `path`, which defaults to `default_model_path()`."""
        return cls.from_enrolled_set(_read_enrolled_set(_get_model_path(path)))

    def save(self, path: PathLike | None = None) -> None:
        """Replace the model file at `path`. Use `edit` if another program may change it too."""
        if (path := _get_model_path(path)).resolve() == self._base_source_path:
            raise ModelError(
                f"{path} has speakers who would be lost, since Model(path) takes only its base; "
                "open it with Model.load, or save to another file"
            )
        with self._lock:
            if _edited_models.get(path.resolve()) is self:
                self._write_file(path)
                return
        with lock_file(path):
            self._write_file(path)

    @classmethod
    @contextmanager
    def edit(
        cls,
        path: PathLike | None = None,
        *,
        base: Base | PathLike | None = None,
        create: bool = False,
    ) -> Iterator[Self]:
        """Lock and load the file at `path`, and save it if the block ends without an exception.

        With `create`, a missing file starts from `base`. An existing file must have that base.
        Other threads and programs wait for the block. A block that overlaps another on the same
        file in one thread, as asyncio tasks can, raises ModelError.
        """
        path = _get_model_path(path)
        if not create and not path.exists():
            cls.load(path)  # It raises before the lock would create the file's directory.
        with lock_file(path):
            model = cls.load(path) if path.exists() else cls(base or DEFAULT_BASE)
            if base:
                model.check_base(base, path)
            _edited_models[target_path := path.resolve()] = model
            try:
                yield model
                model.save(target_path)
            finally:
                with model._lock:
                    del _edited_models[target_path]

    def check_base(self, base: Base | PathLike, path: Path) -> None:
        """Raise ModelError unless `base` is the base of this model, which was read from `path`."""
        if Base.load(base).fingerprint != self.base.fingerprint:
            base_name = f"{base.fingerprint:08x}" if isinstance(base, Base) else base
            raise ModelError(
                f"{path} has another base than {base_name}, and a speaker is valid only for one "
                "base; omit the base, or start a new model"
            )

    @property
    def base(self) -> Base:
        """The trained part of the model."""
        return self.enrolled_set.base

    @property
    def speakers(self) -> dict[str, float]:
        """Each speaker's seconds of enrolled speech, in the order of enrolment."""
        enrolled_set = self.enrolled_set
        seconds = enrolled_set.templates["frame_count"] * self.base.frame_seconds
        return dict(zip(enrolled_set.names, seconds.round(2).tolist(), strict=True))

    @property
    def threshold(self) -> float:
        """The default threshold in bits, which rises with the number of speakers."""
        return convert_to_bits(self.enrolled_set.create_scorer().threshold_q8)

    def enroll(
        self,
        name: str,
        *audio: Audio,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        ranges: Iterable[TimeRange] | None = None,
        replace: bool = False,
        force: bool = False,
    ) -> EnrolmentReport:
        """Add recordings to a new or existing speaker. `replace` discards the existing speech.

        `ranges` are the (start, end) seconds to use of a single recording. Speech of two speakers,
        or of another speaker than `name` has, raises SpeakerMismatchError unless `force` is true.
        """
        name = normalise_name(name)
        if ranges is not None and len(audio) != 1:
            raise WhovoxError(f"ranges apply to one recording, not {len(audio)}; enroll each alone")
        enrolment = Enrolment(self.base)
        for recording in audio:
            enrolment.add(recording, rate=rate, channel=channel, track=track, ranges=ranges)
        return self.add(name, enrolment, replace=replace, force=force)

    def add(
        self, name: str, enrolment: Enrolment, *, replace: bool = False, force: bool = False
    ) -> EnrolmentReport:
        """Enroll `name` as `enroll` does, with speech that `enrolment` has already accumulated."""
        name = normalise_name(name)
        enrolment.describe_other_speakers()  # It caches the result, so the lock is held briefly.
        with self._lock, enrolment.lock:
            old_set, stats = self.enrolled_set, enrolment.stats
            is_addition = name in old_set.names and not replace
            self._check_enrolment(name, enrolment, is_addition=is_addition)
            if is_addition:
                stats = merge_enrolment_stats(stats, old_set.get_stats(name))
            scorer = old_set.create_scorer()
            scores = old_set.rank_scores(scorer.score_utterance(enrolment.test_statistics))
            target_score = scores.pop(name, 0.0)
            closest_name, closest_score = next(iter(scores.items()), (None, -math.inf))
            is_close = closest_score >= convert_to_bits(scorer.threshold_q8)
            mismatch = enrolment.describe_other_speakers()
            if is_addition and not mismatch:
                allowance = compute_duration_allowance(min(enrolment.seconds, self.speakers[name]))
                subject = f"the voice in {enrolment.describe_recordings()}"
                if is_close and closest_score > target_score + self.base.parameters.margin_q8 / 256:
                    mismatch = f"{subject} matches {closest_name!r} better"
                elif target_score + allowance < OTHER_RECORDING_BITS:
                    mismatch = f"{subject} does not match the one that is enrolled under this name"
            if mismatch and not force:
                raise SpeakerMismatchError(
                    f"nothing was changed for {name!r}: {mismatch}. Enroll only that speaker's "
                    "files or time ranges, or force the enrolment if this is all one person"
                )
            self.enrolled_set = old_set.set_speaker(name, stats)
            return EnrolmentReport(
                name,
                round(enrolment.seconds, 2),
                self.speakers[name],
                close_to=closest_name if is_close else None,
                someone_else=mismatch is not None,
            )

    def rename(self, name: str, new_name: str) -> tuple[str, str]:
        """Give a speaker a name that no other has, and return both names as they are stored."""
        new_name = normalise_name(new_name)
        with self._lock:
            old_set = self.enrolled_set
            self.enrolled_set = old_set.rename_speaker(index := old_set.find_index(name), new_name)
        return old_set.names[index], new_name

    def forget(self, name: str) -> str:
        """Remove a speaker's template and statistics, and return the name as it was stored."""
        with self._lock:
            old_set = self.enrolled_set
            self.enrolled_set = old_set.remove_speaker(index := old_set.find_index(name))
        return old_set.names[index]

    def identify(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> Decision:
        """Return which enrolled speaker, if any, speaks in a recording of one person."""
        enrolled_set = self.enrolled_set
        scorer = enrolled_set.create_scorer(resolve_threshold(threshold, closed_set=closed_set))
        if not enrolled_set.names:
            raise SpeakerError("the model has no enrolled speakers to identify; enroll one first")
        blocks = read_blocks(audio, rate=rate, channel=channel, track=track)
        statistics = SpeechStatistics.from_blocks(self.base, blocks)
        return enrolled_set.make_decision(scorer.score_utterance(statistics), statistics)

    def verify(
        self,
        name: str,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        threshold: float | None = None,
    ) -> Verdict:
        """Return whether a recording is of `name`, and not of any other speaker.

        A claim is a single trial, so the default `threshold` is that of a model with one speaker.
        """
        enrolled_set, parameters = self.enrolled_set, self.base.parameters
        index = enrolled_set.find_index(name)
        default_threshold = parameters.threshold_q8 / 256
        scorer = enrolled_set.create_scorer(default_threshold if threshold is None else threshold)
        blocks = read_blocks(audio, rate=rate, channel=channel, track=track)
        statistics = SpeechStatistics.from_blocks(self.base, blocks)
        result = scorer.score_utterance(statistics)
        reason, score_q8 = result.reason, result.scores_q8[index]
        if reason != "insufficient_speech":
            if score_q8 < scorer.threshold_q8:
                reason = "below_threshold"
            elif result.scores_q8.max() - score_q8 >= parameters.margin_q8:
                reason = "other_speaker"
        score = convert_to_bits(score_q8) if result.has_speech else None
        return Verdict(result.speaker_index == index, score, statistics.is_narrowband, reason)

    def embed(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
    ) -> np.ndarray:
        """Return the speaker embedding of a recording of one person, as a float32 unit vector.

        Embeddings from one base are compared by their dot product, which is not calibrated.
        """
        enrolment = Enrolment(self.base, check_speakers=False)
        enrolment.add(audio, rate=rate, channel=channel, track=track)
        if enrolment.stats.frame_count < MIN_TEST_FRAMES:
            raise TooLittleSpeechError(
                f"found {enrolment.seconds:g} s of speech, expected at least "
                f"{MIN_TEST_FRAMES * self.base.frame_seconds:g} s; give a longer recording"
            )
        return compute_embedding(self.base, enrolment.stats)

    def diarize(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
        speakers: int | None = None,
        on_progress: Callable[[str, float], object] = lambda _stage, _fraction: None,
    ) -> list[Turn]:
        """Return who spoke when in a recording, whether or not anyone is enrolled.

        `speakers` fixes the number of clusters, which is otherwise estimated. `on_progress` gets
        the stage, "reading" or "clustering", and the fraction of it that is complete.
        """
        if speakers is not None and not (speakers % 1 == 0 and 1 <= speakers <= MAX_CLUSTERS):
            raise WhovoxError(
                f"speakers is {speakers}, expected a whole number from 1 to {MAX_CLUSTERS}; "
                "omit it to estimate the number"
            )
        enrolled_set, recorder = self.enrolled_set, FrameRecorder(self.base)
        scorer = enrolled_set.create_scorer(resolve_threshold(threshold, closed_set=closed_set))
        on_read = partial(on_progress, "reading")
        for block in read_blocks(
            audio, rate=rate, channel=channel, track=track, on_progress=on_read
        ):
            recorder.add_samples(block)
        return find_turns(
            enrolled_set,
            scorer,
            recorder.frames,
            recorder.sample_offset,
            speakers and int(speakers),
            partial(on_progress, "clustering"),
        )

    def timeline(
        self,
        audio: Audio,
        *,
        rate: int | None = None,
        channel: int | None = None,
        track: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> list[Turn]:
        """Return the turns of `diarize`, with an estimated number of speakers."""
        return self.diarize(
            audio,
            rate=rate,
            channel=channel,
            track=track,
            threshold=threshold,
            closed_set=closed_set,
        )

    def stream(
        self,
        *,
        rate: int = SAMPLE_RATE,
        channel: int | None = None,
        threshold: float | None = None,
        closed_set: bool = False,
    ) -> Stream:
        """Return a stream for live audio, with the speakers that are enrolled now."""
        threshold = resolve_threshold(threshold, closed_set=closed_set)
        return Stream(self, rate=rate, channel=channel, threshold=threshold)

    def _write_file(self, path: Path) -> None:
        """Encode under the file's lock, so that the last write has the latest speakers."""
        write_output(OutputFile(path, MODEL), self.enrolled_set.to_bytes())

    def _check_enrolment(self, name: str, enrolment: Enrolment, *, is_addition: bool) -> None:
        if enrolment.base.fingerprint != self.base.fingerprint:
            raise ModelError(
                f"the enrolment of {name!r} is for another base ({enrolment.base.fingerprint:08x}, "
                f"expected {self.base.fingerprint:08x}); enroll the speaker again"
            )
        min_seconds = MIN_ADDED_SPEECH_SECONDS if is_addition else MIN_SPEECH_SECONDS
        if enrolment.seconds < min_seconds:
            seconds = math.floor(enrolment.seconds * 100 + 1e-6) / 100  # Never up to the minimum.
            raise TooLittleSpeechError(
                f"found {seconds:g} s of speech for {name!r}, expected at least {min_seconds:g} s; "
                "record more, closer to the microphone"
            )


def _get_model_path(path: PathLike | None) -> Path:
    return default_model_path() if path is None else Path(path)


def _read_enrolled_set(path: Path) -> EnrolledSet:
    return EnrolledSet.from_model_file(read_model_file(path))
