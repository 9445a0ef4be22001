"""Runs the front end's stages on one frame."""

from whovox.kernels.frame import Frame
from whovox.kernels.frontend.bandwidth import BandwidthState, update_band_peaks
from whovox.kernels.frontend.deltas import DeltaState, compute_deltas
from whovox.kernels.frontend.fft import compute_power_spectrum
from whovox.kernels.frontend.framing import FramingState
from whovox.kernels.frontend.mean_normalisation import CmnState, normalise_means
from whovox.kernels.frontend.mel import MAX_STATIC_FEATURES, compute_log_mel
from whovox.kernels.frontend.vad import (
    VadState,
    detect_energy,
    detect_tonal_frame,
    is_speech_likely,
    is_tone_active,
)
from whovox.kernels.parameters import BaseParameters
from whovox.kernels.subset import Struct


class FrontEndState(Struct):
    """The state of every stage of the front end."""

    # Consecutive active frames. It rises while they fill the delta history, and then cycles with
    # the period `frame_subsampling`.
    run_length: int
    vad: VadState
    bandwidth: BandwidthState
    deltas: DeltaState
    framing: FramingState
    cmn: CmnState  # It is last, because a library without an encoder has means for fewer bands.


def extract_features(frontend: FrontEndState, base: BaseParameters, frame: Frame) -> bool:
    """Analyse the full frame, and return whether `frame.features_q8` is ready for the backend.

    It is not ready if the VAD rejects the frame, while the delta history fills, or if subsampling
    skips the frame.
    """
    config = base.frontend
    if not detect_energy(frontend.vad, frontend.framing.samples, config.hop_length):
        frontend.run_length = 0
        return False
    power = frame.features_q8
    scratch = frame.vector
    gain_bits = compute_power_spectrum(frontend.framing.samples, scratch, power)
    log_mel_q8 = frame.vector
    compute_log_mel(base, power, gain_bits, scratch[MAX_STATIC_FEATURES:], log_mel_q8)
    is_tonal = detect_tonal_frame(frontend.vad, log_mel_q8, config.band_count)
    # A tone or a noise would fill the speech's missing bands, or mask its present ones.
    if not is_tonal and is_speech_likely(frontend.vad):
        update_band_peaks(frontend.bandwidth, log_mel_q8, config.band_count)
    if is_tone_active(frontend.vad):
        frontend.run_length = 0
        return False
    normalise_means(frontend.cmn, base, log_mel_q8)
    compute_deltas(frontend.deltas, base, log_mel_q8, frontend.run_length == 0, frame.features_q8)
    if frontend.run_length < config.delta_window + config.frame_subsampling:
        frontend.run_length += 1
    else:
        frontend.run_length = config.delta_window + 1
    return frontend.run_length == config.delta_window + 1


def restart_frontend(frontend: FrontEndState) -> None:
    """Prepare for audio that is not contiguous with the previous audio. The noise floor is kept."""
    frontend.framing.sample_count = 0
    frontend.run_length = 0
    frontend.vad.tone_counter = 0
    frontend.vad.speech_log_odds_q4 = 0
