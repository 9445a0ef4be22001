"""The steps that every entry point takes from samples to a speech frame."""

from whovox.kernels.backend import process_features
from whovox.kernels.frame import NO_OUTPUT
from whovox.kernels.frontend.framing import fill_frame, is_frame_full
from whovox.kernels.frontend.pipeline import extract_features
from whovox.kernels.frontend.vad import is_speech_likely, update_speech_log_odds
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.state import State
from whovox.kernels.subset import Int16Buffer


def consume_samples(state: State, base: BaseParameters, samples: Int16Buffer, count: int) -> int:
    """Consume up to `count` samples, to the end of the next frame, and return their number."""
    return fill_frame(state.frontend.framing, base.frontend.hop_length, samples, count)


def has_full_frame(state: State) -> bool:
    """Return whether the last `consume_samples` completed a frame."""
    return is_frame_full(state.frontend.framing)


def classify_features(state: State, base: BaseParameters, is_enrolling: bool) -> bool:
    """Run the backend on the features in `state.frame`, and return whether speech resulted."""
    log_odds_q4 = process_features(state, base, is_enrolling)
    if log_odds_q4 == NO_OUTPUT:
        return False
    update_speech_log_odds(state.frontend.vad, log_odds_q4)
    return is_speech_likely(state.frontend.vad)


def process_frame(state: State, base: BaseParameters, is_enrolling: bool) -> bool:
    """Analyse the full frame, and return whether `state.frame` now holds a speech frame."""
    if not extract_features(state.frontend, base, state.frame):
        return False
    return classify_features(state, base, is_enrolling)
