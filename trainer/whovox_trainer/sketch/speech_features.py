"""The points of a speech sketch: a codebook base's features, exactly as a device computes them."""

from collections.abc import Iterable, Iterator

import numpy as np

from whovox.audio import Samples
from whovox.base import Base
from whovox.speech_frames import extract_speech_frames
from whovox_trainer.sketch.errors import SketchError


def resolve_codebook_base(base: Base | None = None) -> Base:
    """Return `base`, or `compact` for None. An encoder base raises SketchError."""
    if base and base.backend != "vq":
        raise SketchError(
            "the base is an encoder, which has no features to fit a mixture to; "
            "use a codebook base such as compact"
        )
    return base or Base.load("compact")


def extract_feature_blocks(base: Base, blocks: Iterable[Samples]) -> Iterator[np.ndarray]:
    """Yield the int16 (frames, n) features of the speech in each of one recording's `blocks`."""
    return (frames.vectors for frames in extract_speech_frames(base, blocks))


def extract_features(
    base: Base, blocks: Iterable[Samples], max_frame_count: int | None = None
) -> np.ndarray:
    """Return one recording's int16 (frames, n) features. Reading stops at `max_frame_count`."""
    feature_blocks, frame_count = [np.empty((0, base.parameters.vector_size), np.int16)], 0
    for features in extract_feature_blocks(base, blocks):
        feature_blocks.append(features)
        frame_count += len(features)
        if max_frame_count is not None and frame_count >= max_frame_count:
            break
    return np.concatenate(feature_blocks)[:max_frame_count]
