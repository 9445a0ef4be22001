"""The results of a model. Scores are in bits: an impostor reaches s in about one of 2^s trials.

In every result, `narrowband` means that the speech is limited to 4 kHz, so that it can match only
an enrolment that is limited too.
"""

from dataclasses import dataclass
from typing import Literal

# Why a result accepts no speaker. Only a `Verdict` can have "other_speaker".
type Reason = Literal[
    "below_threshold", "ambiguous", "insufficient_speech", "no_speakers", "other_speaker"
]


@dataclass(frozen=True, slots=True)
class Decision:
    """The result of identification. `scores` is in descending order, and empty without speech."""

    speaker: str | None
    scores: dict[str, float]
    narrowband: bool = False
    reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class Verdict:
    """The result of verification. `score` is the claimed speaker's, or None without speech."""

    accepted: bool
    score: float | None
    narrowband: bool = False
    reason: Reason | None = None


@dataclass(frozen=True, slots=True)
class Event:
    """A change of decision, `time` seconds into a stream. `score` is the best speaker's."""

    time: float
    state: Literal["speaker", "unknown", "silence"]
    speaker: str | None
    score: float | None
    reason: Reason | None = None  # It is set if `state` is "unknown".


@dataclass(frozen=True, slots=True)
class Turn:
    """A segment of speech, in seconds, by an enrolled speaker or by an unknown one (None).

    `cluster` numbers the distinct voices of a recording from 1. `speaker`, `reason` and `score`,
    which is the best enrolled speaker's, are decided on all the speech of the cluster.
    """

    start: float
    end: float
    speaker: str | None
    narrowband: bool = False
    reason: Reason | None = None
    cluster: int = 1
    score: float | None = None


@dataclass(frozen=True, slots=True)
class EnrolmentReport:
    """The result of an enrolment. Durations are seconds of speech."""

    name: str
    seconds: float  # added by this enrolment
    total_seconds: float
    close_to: str | None  # Another speaker whose score on this speech reaches the threshold.
    someone_else: bool  # It took `force`: the speech has two speakers, or is not of this name.
