"""Voice activity detection (VAD), in three stages of rising cost.

An energy detector with minimum-statistics noise tracking runs before the FFT, and rejects silence
and stationary noise. A tone detector on the mel bands rejects beeps. A leaky sum of the backend's
speech log odds rejects other noises.
"""

from whovox.kernels.fixed_point.arithmetic import log2_q8
from whovox.kernels.subset import Int16Buffer, Int32Buffer, Struct

NOISE_FLOOR_PERIOD = 14400  # samples; the floor is the minimum level of the last 1 to 2 periods
NOISE_FLOOR_MARGIN_Q8 = 213  # 5 dB
LEVEL_TAP_COUNT = 99
ACTIVE_BAND_THRESHOLD_Q8 = -7 * 256  # 21 dB below the frame's power
TONE_COUNTER_INCREMENT = 4  # for a tonal frame; any other frame subtracts 1
TONE_COUNTER_THRESHOLD = 24  # Speech has tonal frames too, but seldom seven so close together.
MAX_TONE_COUNTER = 32  # The excess over the threshold outlasts the clicks at a beep's edges.
SPEECH_LOG_ODDS_LEAK_SHIFT = 4  # The time constant is 2^4 frames.


class VadState(Struct):
    """The state of the three detectors."""

    current_min_level_q8: int  # in this period of the noise floor; 0 before the first frame
    previous_min_level_q8: int
    period_sample_count: int
    tone_counter: int
    speech_log_odds_q4: int  # a leaky sum


def detect_energy(vad: VadState, samples: Int16Buffer, hop_length: int) -> bool:
    """Update the noise floor, and return whether the frame's level exceeds it by the margin.

    The level is log2 of the sum of |x[n + 6] - x[n]| over every fourth n, which is at most 2^23.
    That difference filter peaks at 1.3 kHz and attenuates mains hum by 23 dB. Digital silence is no
    measurement of the background noise, so it leaves the floor unchanged.
    """
    magnitude_sum = 0
    for tap in range(LEVEL_TAP_COUNT):
        magnitude_sum += abs(samples[4 * tap + 7] - samples[4 * tap + 1])
    if magnitude_sum < LEVEL_TAP_COUNT // 2:
        return False
    level_q8 = log2_q8(magnitude_sum)
    vad.period_sample_count += hop_length
    if vad.current_min_level_q8 == 0:
        vad.previous_min_level_q8 = level_q8
        vad.current_min_level_q8 = level_q8
    elif vad.period_sample_count >= NOISE_FLOOR_PERIOD:
        vad.period_sample_count = 0
        vad.previous_min_level_q8 = vad.current_min_level_q8
        vad.current_min_level_q8 = level_q8
    vad.current_min_level_q8 = min(vad.current_min_level_q8, level_q8)
    noise_floor_q8 = min(vad.current_min_level_q8, vad.previous_min_level_q8)
    return level_q8 > noise_floor_q8 + NOISE_FLOOR_MARGIN_Q8


def detect_tonal_frame(vad: VadState, log_mel_q8: Int32Buffer, band_count: int) -> bool:
    """Update the tone counter, and return whether the frame is tonal.

    A tonal frame has no more active bands than one or two sinusoids: 4 of 24, 5 of 39, and 6
    at most, because narrower bands would make the harmonics of a high voice look like tones.
    """
    active_band_count = 0
    for band in range(band_count):
        active_band_count += 1 if log_mel_q8[band] > ACTIVE_BAND_THRESHOLD_Q8 else 0
    if active_band_count <= min((band_count >> 3) + 1, 6):
        vad.tone_counter = min(vad.tone_counter + TONE_COUNTER_INCREMENT, MAX_TONE_COUNTER)
        return True
    vad.tone_counter -= 1 if vad.tone_counter > 0 else 0
    return False


def is_tone_active(vad: VadState) -> bool:
    """Return whether enough recent frames were tonal to reject the current one."""
    return vad.tone_counter > TONE_COUNTER_THRESHOLD


def update_speech_log_odds(vad: VadState, log_odds_q4: int) -> None:
    """Add a frame's `log_odds_q4` of speech to the leaky sum, which stays within +-2^12."""
    vad.speech_log_odds_q4 += log_odds_q4 - (vad.speech_log_odds_q4 >> SPEECH_LOG_ODDS_LEAK_SHIFT)


def is_speech_likely(vad: VadState) -> bool:
    """Return whether the recent frames are at least as likely to be speech as noise."""
    return vad.speech_log_odds_q4 >= 0
