"""The VQ backend's part of a stream's state."""

from typing import Annotated

from whovox.kernels.parameters import CODEBOOK_SIZE
from whovox.kernels.subset import Struct, UInt8Buffer, UInt16Buffer

CODEWORD_HISTORY_SIZE = 64


class VqState(Struct):
    """The codeword histogram, and a ring buffer of recent codewords for change detection."""

    newest_slot: int
    history_length: int
    recent_codewords: Annotated[UInt8Buffer, CODEWORD_HISTORY_SIZE]
    histogram: Annotated[UInt16Buffer, CODEBOOK_SIZE]
