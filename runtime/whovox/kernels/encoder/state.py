"""The encoder backend's part of a stream's state."""

from typing import Annotated

from whovox.kernels.parameters import MAX_EMBEDDING_SIZE
from whovox.kernels.subset import Int32Buffer, Struct, UInt8Buffer

MAX_WORKSPACE_PAIRS = 12288
PERIOD_HISTORY_SIZE = 8


class EncoderStatistics(Struct):
    """The weighted sum of frame embeddings."""

    weight: int
    embedding_sum_q10: Annotated[Int32Buffer, MAX_EMBEDDING_SIZE]


class EncoderState(Struct):
    """The statistics, the layers' past inputs, and a ring buffer of recent decision periods."""

    input_phase: int  # The number of input frames, modulo MAX_TOTAL_STRIDE.
    has_output: int  # 1 once the last layer has run
    period_count: int  # in the ring buffer, including the current period
    newest_slot: int  # of the current period
    period_frame_counts: Annotated[UInt8Buffer, PERIOD_HISTORY_SIZE]
    statistics: EncoderStatistics
    # The periods' embedding sums, then each layer's input history, then the latest output, all as
    # 16-bit pairs. It is the last field, so that an export can shorten it to what its base needs.
    workspace: Annotated[Int32Buffer, MAX_WORKSPACE_PAIRS]
