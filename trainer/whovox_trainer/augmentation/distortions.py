"""The kinds of distortion between a speaker and the runtime, each with random parameters.

A distortion takes a waveform with an RMS near 0.05, and two generators. `rng` draws its parameters,
so one seed gives one device. `noise_rng` draws its noise, which differs between recordings.
"""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy import signal

from whovox.audio import SAMPLE_RATE
from whovox_trainer.augmentation.processors import Codec, apply_codec, apply_filters

type Distortion = Callable[[np.ndarray, Generator, Generator], np.ndarray]

WIDEBAND_CODECS = (
    Codec("libopus", 16000, (6000, 9000, 12000, 20000)),
    Codec("libmp3lame", 16000, (16000, 24000, 32000)),
    Codec("aac", 16000, (12000, 16000, 24000)),
    Codec("g722", 16000, (64000,)),
    Codec("adpcm_ima_wav", 16000, (64000,)),
    Codec("mp2", 16000, (16000, 32000)),
)
TELEPHONE_CODECS = (
    Codec("pcm_mulaw", 8000, (64000,)),
    Codec("pcm_alaw", 8000, (64000,)),
    Codec("adpcm_ima_wav", 8000, (32000,)),
    Codec("libopus", 8000, (6000, 9000, 12000)),
)


def draw_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a value from `low` to `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def add_at_snr(waveform: np.ndarray, noise: np.ndarray, snr_db: float) -> np.ndarray:
    """Return `waveform` plus `noise` at a signal-to-noise ratio of `snr_db`."""
    gain = waveform.std() / (noise.std() + 1e-9) * 10 ** (-snr_db / 20)
    mixture: np.ndarray = waveform + gain * noise
    return mixture


def _apply_butterworth(waveform: np.ndarray, order: int, hertz: float, band: str) -> np.ndarray:
    sections = signal.butter(order, hertz, band, output="sos", fs=SAMPLE_RATE)  # type: ignore[call-overload]
    filtered: np.ndarray = signal.sosfilt(sections, waveform)
    return filtered


def _apply_random_codec(
    waveform: np.ndarray, codecs: tuple[Codec, ...], rng: Generator
) -> np.ndarray:
    codec = codecs[rng.integers(len(codecs))]
    return apply_codec(waveform, codec, int(rng.choice(codec.bit_rates)))


def muffle(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Apply a gradual low-pass filter, as cloth or a blocked microphone port does."""
    order, hertz = int(rng.integers(1, 5)), draw_log_uniform(rng, 1000, 4500)
    return _apply_butterworth(waveform, order, hertz, "lowpass")


def remove_bass(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Apply a high-pass filter, whose corner is lower for a higher order."""
    order = int(rng.integers(1, 5))
    return _apply_butterworth(waveform, order, draw_log_uniform(rng, 200, 2000 / order), "highpass")


def add_resonances(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Add the peaks, notches and early reflection of an enclosure."""
    for _ in range(rng.integers(1, 5)):
        peak = signal.iirpeak(draw_log_uniform(rng, 250, 6000), rng.uniform(1, 8), fs=SAMPLE_RATE)
        gain = 10 ** (rng.uniform(-15, 18) / 20) - 1
        waveform = waveform + gain * signal.lfilter(*peak, waveform)
    reflection_gain = rng.uniform(-0.9, 0.9) * (rng.random() < 0.4)
    reflection = reflection_gain * np.roll(waveform, round(draw_log_uniform(rng, 3, 160)))
    mixture: np.ndarray = waveform + reflection
    return mixture


def limit_band(waveform: np.ndarray, rng: Generator, noise_rng: Generator) -> np.ndarray:
    """Apply the band-pass filter and the hiss of an intercom or a radio."""
    order = int(rng.integers(2, 7))
    waveform = _apply_butterworth(waveform, order, rng.uniform(150, 600), "highpass")
    waveform = _apply_butterworth(waveform, order, rng.uniform(2400, 5000), "lowpass")
    return add_at_snr(waveform, noise_rng.standard_normal(len(waveform)), rng.uniform(18, 55))


def lower_sample_rate(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Resample to between 6 and 15 kHz and back."""
    return apply_filters(waveform, f"aresample={1000 * rng.integers(6, 16)}")


def apply_telephone(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Apply a telephone's high-pass filter and an 8 kHz codec."""
    order, hertz = int(rng.integers(2, 7)), rng.uniform(100, 400)
    return _apply_random_codec(
        _apply_butterworth(waveform, order, hertz, "highpass"), TELEPHONE_CODECS, rng
    )


def apply_lossy_codec(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Apply a wideband codec at a low bit rate."""
    return _apply_random_codec(waveform, WIDEBAND_CODECS, rng)


def add_hiss(waveform: np.ndarray, rng: Generator, noise_rng: Generator) -> np.ndarray:
    """Add stationary noise, from white to nearly brown."""
    pole = rng.choice([0, rng.uniform(0, 0.98)])
    noise = signal.lfilter([1], [1, -pole], noise_rng.standard_normal(len(waveform)))
    return add_at_snr(waveform, noise, rng.uniform(8, 30))


def add_hum(waveform: np.ndarray, rng: Generator, noise_rng: Generator) -> np.ndarray:
    """Add the periodic interference of mains power or a switching regulator."""
    hertz = rng.choice([50, 60, 100, 120, 217, draw_log_uniform(rng, 70, 3000)])
    phase = (np.arange(len(waveform)) * hertz / SAMPLE_RATE + noise_rng.random()) % 1
    shapes = phase, 1.0 * (phase < rng.uniform(0.05, 0.5)), np.abs(np.sin(np.pi * phase))
    hum = shapes[rng.integers(len(shapes))]
    return add_at_snr(waveform, hum - hum.mean(), rng.uniform(3, 28))


def suppress_noise(waveform: np.ndarray, rng: Generator, noise_rng: Generator) -> np.ndarray:
    """Add noise, then apply a spectral or wavelet denoiser, or a noise gate."""
    waveform = add_hiss(waveform, rng, noise_rng)
    floor_db, reduction_db = rng.uniform(-55, -25), rng.uniform(10, 45)
    spectral = f"afftdn=nr={reduction_db:.1f}:nf={floor_db:.1f}:tn={int(rng.random() < 0.3)}"
    wavelet = f"afwtdn=sigma={draw_log_uniform(rng, 0.002, 0.02):.4f}:levels=6"
    gate = f"agate=threshold={rng.uniform(0.01, 0.05):.3f}:ratio={rng.uniform(2, 8):.1f}:release=60"
    return apply_filters(waveform, str(rng.choice([spectral, wavelet, gate], p=[0.7, 0.15, 0.15])))


def compress_dynamics(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Apply a compressor or automatic gain control."""
    compressor = (
        f"acompressor=threshold={draw_log_uniform(rng, 0.002, 0.05):.4f}"
        f":ratio={rng.uniform(3, 20):.1f}:attack={draw_log_uniform(rng, 0.5, 30):.1f}"
        f":release={draw_log_uniform(rng, 15, 300):.0f}"
    )
    gain_control = (
        f"speechnorm=e={rng.uniform(5, 40):.1f}:r={draw_log_uniform(rng, 1e-4, 0.03):.5f}"
    )
    return apply_filters(waveform, compressor if rng.random() < 0.6 else gain_control)


def overload(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Clip hard or softly, possibly asymmetrically."""
    scaled = waveform / (waveform.std() + 1e-9) / draw_log_uniform(rng, 0.3, 3)
    scaled += rng.uniform(-0.6, 0.6) * (rng.random() < 0.3)
    clipped: np.ndarray = 0.1 * (scaled.clip(-1, 1) if rng.random() < 0.7 else np.tanh(scaled))
    return clipped


def quantise_coarsely(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Round to steps of 3 to 50% of the RMS, as an 8-bit or under-driven converter does."""
    step = draw_log_uniform(rng, 0.03, 0.5) * waveform.std() + 1e-9
    quantised: np.ndarray = np.rint(waveform / step) * step
    return quantised


def misorder_samples(waveform: np.ndarray, rng: Generator, _noise_rng: Generator) -> np.ndarray:
    """Swap, hold, zero or drop samples, as a misconfigured bus or a faulty resampler does."""
    indices, period = np.arange(len(waveform)), round(draw_log_uniform(rng, 32, 1024))
    ratio = rng.uniform(1.05, 3)
    faults = (
        lambda: waveform.take(indices ^ 1, mode="clip"),
        lambda: waveform[indices & -2],
        lambda: waveform[(indices // ratio * ratio).astype(int)],
        lambda: waveform * (indices & 1),
        lambda: waveform * (indices % period > period // 16),
    )
    distorted: np.ndarray = faults[rng.choice(len(faults), p=[0.25, 0.25, 0.25, 0.1, 0.15])]()
    return distorted


# Each distortion's relative probability, in the order of a real signal chain.
DISTORTION_WEIGHTS: dict[Distortion, float] = {
    add_resonances: 1.5,
    muffle: 1.2,
    remove_bass: 0.8,
    limit_band: 1.0,
    add_hiss: 0.7,
    add_hum: 0.8,
    overload: 1.0,
    quantise_coarsely: 0.3,
    suppress_noise: 2.0,
    compress_dynamics: 0.7,
    lower_sample_rate: 0.8,
    misorder_samples: 1.4,
    apply_lossy_codec: 1.3,
    apply_telephone: 1.5,
}


def distort(waveform: np.ndarray, rng: Generator, noise_rng: Generator) -> np.ndarray:
    """Return `waveform` after one distortion, or after two with probability 0.3."""
    distortions, weights = list(DISTORTION_WEIGHTS), np.array(list(DISTORTION_WEIGHTS.values()))
    count = 1 + (rng.random() < 0.3)
    for index in sorted(rng.choice(len(weights), count, replace=False, p=weights / weights.sum())):
        rms = 0.05 * 10 ** (rng.uniform(-4, 4) / 20)
        waveform = distortions[index](waveform * (rms / (waveform.std() + 1e-9)), rng, noise_rng)
    return waveform
