"""The state of one audio stream, nested by stage. It is never stored."""

from whovox.kernels.encoder.state import EncoderState
from whovox.kernels.frame import Frame
from whovox.kernels.frontend.pipeline import FrontEndState
from whovox.kernels.subset import Struct
from whovox.kernels.vq.state import VqState

# The values of `DecisionState.status`.
STATUS_SILENCE = 0
STATUS_UNKNOWN = 1
STATUS_SPEAKER = 2

# The values of `DecisionState.reason`.
NO_REASON = 0  # A speaker is accepted.
BELOW_THRESHOLD = 1
AMBIGUOUS = 2  # The best score is within the base's margin of the second best.
INSUFFICIENT_SPEECH = 3
NO_SPEAKERS = 4


class DecisionState(Struct):
    """The latest decision."""

    status: int
    speaker_index: int  # of the best speaker, accepted or not; -1 if no speaker is enrolled
    score_q8: int  # of that speaker
    reason: int  # Why the status is STATUS_UNKNOWN. It has no meaning with another status.


class TrackerState(Struct):
    """The timers and weights of streaming recognition."""

    has_speech: int  # 1 from the first speech frame until the next silence
    weight_square_sum_q8: int  # The sum of the squares of the frames' decayed weights.
    pending_frame_count: int  # speech frames since the last decision
    samples_since_decision: int
    samples_since_speech: int


class State(Struct):
    """One audio stream. Small members come first, because short offsets shrink RISC-V code."""

    decision: DecisionState
    tracker: TrackerState
    vq: VqState
    frame: Frame
    frontend: FrontEndState  # Its last array and the encoder's are shortened in C to fit the base.
    encoder: EncoderState
