"""The data that one frame passes from stage to stage."""

from typing import Annotated

from whovox.kernels.subset import Int32Buffer, Struct

STREAM_FRAME_WEIGHT = 128  # The weight of a new frame in a stream's decaying statistics.
NO_OUTPUT = -32768  # A backend returns this instead of log odds while its next frame is incomplete.


class Frame(Struct):
    """The current frame's results.

    Each buffer is longer than its contents, because stages reuse it as scratch memory while it
    holds no result. They do so through a parameter or a local that names that use.
    """

    codeword: int  # The index of the nearest codeword. It stays 0 without a codebook.
    features_q8: Annotated[Int32Buffer, 256]  # The front end's output, which the backend consumes.
    vector: Annotated[Int32Buffer, 256]  # The backend's output: `vector_size` values.
