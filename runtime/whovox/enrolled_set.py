"""An immutable set of enrolled speakers, which gives names to the scoring layer's indices."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from whovox.base import Base
from whovox.errors import ModelError, SpeakerError, WhovoxError
from whovox.kernels.checks import is_enrolment_valid
from whovox.kernels.parameters import EnrolmentStats, SpeakerTemplate
from whovox.kernels.recognition.decision import CLOSED_SET_THRESHOLD_Q8
from whovox.results import Decision
from whovox.scoring import Scorer, ScoringResult, SpeechStatistics, compute_template
from whovox.speaker_names import normalise_name
from whovox.storage.model_file import MAX_SPEAKERS, ModelFile, encode_model


def resolve_threshold(threshold: float | None, *, closed_set: bool) -> float | None:
    """Return `threshold`, or with `closed_set` the sentinel that accepts the best speaker."""
    if closed_set and threshold is not None:
        raise WhovoxError(f"threshold is {threshold}, but closed_set uses none; omit one of them")
    return CLOSED_SET_THRESHOLD_Q8 / 256 if closed_set else threshold


@dataclass(frozen=True, eq=False)
class EnrolledSet:
    """A base, and for each speaker a name, a `SpeakerTemplate` and an `EnrolmentStats` record."""

    base: Base
    names: tuple[str, ...] = ()
    templates: np.ndarray = field(default_factory=lambda: SpeakerTemplate.stack([]))
    stats: np.ndarray = field(default_factory=lambda: EnrolmentStats.stack([]))

    @classmethod
    def from_model_file(cls, model_file: ModelFile) -> Self:
        """Return the base and the speakers of a decoded file."""
        base = Base(model_file.parameters, model_file.notes)
        return cls(base, model_file.names, model_file.templates, model_file.stats)

    def to_bytes(self, *, as_blob: bool = False) -> bytes:
        """Return the model file, or the device blob."""
        speakers = self.names, self.templates, self.stats
        model_file = ModelFile(self.base.parameters, self.base.notes, *speakers)
        return encode_model(model_file, as_blob=as_blob)

    def find_index(self, name: str) -> int:
        """Return the index of `name` or of its normalised form, or raise SpeakerError."""
        if name not in self.names and (name := normalise_name(name)) not in self.names:
            raise SpeakerError(f"no speaker named {name!r} is enrolled; check the list of speakers")
        return self.names.index(name)

    def get_stats(self, name: str) -> EnrolmentStats:
        """Return a speaker's statistics, or raise ModelError if adding to them could overflow."""
        stats = EnrolmentStats.from_buffer_copy(self.stats[self.find_index(name)].tobytes())
        if not is_enrolment_valid(self.base.parameters, stats):
            raise ModelError(f"the enrolment of {name!r} is corrupt; replace it with a new one")
        return stats

    def set_speaker(self, name: str, stats: EnrolmentStats) -> Self:
        """Return a copy in which the normalised `name` has `stats`. A new name is appended."""
        index = self.names.index(name) if name in self.names else len(self.names)
        if index >= MAX_SPEAKERS:
            raise SpeakerError(f"a model holds at most {MAX_SPEAKERS:,} speakers; forget one first")
        templates = SpeakerTemplate.stack([compute_template(self.base, stats)])
        return self._splice_speakers(index, (name,), templates, EnrolmentStats.stack([stats]))

    def remove_speaker(self, index: int) -> Self:
        """Return a copy without the speaker at `index`."""
        return self._splice_speakers(index, (), self.templates[:0], self.stats[:0])

    def rename_speaker(self, index: int, new_name: str) -> Self:
        """Return a copy in which the speaker at `index` has the normalised `new_name`."""
        if new_name in self.names and new_name != self.names[index]:
            raise SpeakerError(
                f"a speaker named {new_name!r} is already enrolled; choose another name, or forget "
                "that speaker first"
            )
        return replace(self, names=(*self.names[:index], new_name, *self.names[index + 1 :]))

    def create_scorer(self, threshold: float | None = None) -> Scorer:
        """Return a scorer of these speakers. `threshold` replaces the calibrated default."""
        return Scorer(self.base, self.templates, threshold)

    def get_speaker_name(self, result: ScoringResult) -> str | None:
        """Return the name of the speaker that `result` accepts, if any."""
        return None if result.speaker_index is None else self.names[result.speaker_index]

    def rank_scores(self, result: ScoringResult) -> dict[str, float]:
        """Return the scores of `result` by name, in descending order, or none without speech."""
        if not result.has_speech:
            return {}
        scores, ranking = result.scores, np.argsort(-result.scores_q8, kind="stable").tolist()
        return {self.names[index]: scores[index] for index in ranking}

    def make_decision(self, result: ScoringResult, statistics: SpeechStatistics) -> Decision:
        """Return the public form of a `result` on `statistics`."""
        name, scores = self.get_speaker_name(result), self.rank_scores(result)
        return Decision(name, scores, statistics.is_narrowband, result.reason)

    def _splice_speakers(
        self, index: int, names: tuple[str, ...], templates: np.ndarray, stats: np.ndarray
    ) -> Self:
        """Return a copy in which the given speakers replace the one at `index`."""
        before, after = slice(index), slice(index + 1, None)
        return replace(
            self,
            names=self.names[before] + names + self.names[after],
            templates=np.concatenate([self.templates[before], templates, self.templates[after]]),
            stats=np.concatenate([self.stats[before], stats, self.stats[after]]),
        )
