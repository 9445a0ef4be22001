"""Synthesises room impulse responses and domestic noise, for training without such recordings."""

import numpy as np
from scipy import signal

from whovox.audio import SAMPLE_RATE
from whovox_trainer.augmentation.perturbation import apply_random_equalisation


def synthesise_impulse_response(rng: np.random.Generator) -> np.ndarray:
    """Return a unit impulse, then exponentially decaying noise with an RT60 of 0.15 to 0.9 s."""
    rt60_samples = rng.uniform(0.15, 0.9) * SAMPLE_RATE
    response = apply_random_equalisation(rng.standard_normal(int(rt60_samples), np.float32), rng, 3)
    response *= 10 ** (-3 * np.arange(len(response)) / rt60_samples)
    response *= 10 ** (rng.uniform(-10, 8) / 20) / np.linalg.norm(response)
    response[:40] = np.eye(40)[0]
    return response


def synthesise_noise(rng: np.random.Generator, sample_count: int = 5 * SAMPLE_RATE) -> np.ndarray:
    """Return float32 noise with a standard deviation of 1, stationary or in decaying bursts."""
    times = np.arange(sample_count) / SAMPLE_RATE
    white_noise = rng.standard_normal(sample_count)
    match rng.integers(4):
        case 0:
            source = white_noise
        case 1:  # Harmonics of a pitch outside the range of speech: a motor, a beep or an animal.
            pitch_hz = rng.choice([rng.uniform(30, 65), rng.uniform(380, 2500)])
            vibrato = 1 + rng.uniform(0, 0.2) * np.sin(rng.uniform(1, 12) * times)
            phase = 2 * np.pi * np.cumsum(pitch_hz * vibrato) / SAMPLE_RATE
            orders = np.arange(1, min(int(rng.integers(2, 40)), int(6500 / pitch_hz)) + 1)
            source = sum((np.sin(order * phase) / order for order in orders), 0.02 * white_noise)
        case 2:  # Narrow resonances: dishes and bells.
            filters = (signal.iirpeak(hz, 200, fs=SAMPLE_RATE) for hz in rng.uniform(300, 7000, 4))
            source = sum(
                (signal.lfilter(b, a, white_noise) for b, a in filters), 0.01 * white_noise
            )
        case _:  # Sparse impulses: crackle and rain.
            source = white_noise * (rng.random(sample_count) < rng.uniform(0.001, 0.05))
    amplitudes = rng.random(sample_count)
    onsets = amplitudes * (rng.random(sample_count) < rng.uniform(1, 6) / SAMPLE_RATE)
    decay_samples = rng.uniform(0.01, 0.4) * SAMPLE_RATE
    envelope = signal.lfilter([1], [1, -1 + 1 / decay_samples], onsets)
    waveform = apply_random_equalisation(source * (envelope + 10 ** rng.uniform(-3, 0)), rng, 10)
    noise: np.ndarray = (waveform / waveform.std()).astype(np.float32)
    return noise


def synthesise_tones(rng: np.random.Generator, sample_count: int = 5 * SAMPLE_RATE) -> np.ndarray:
    """Return a melody, an alarm or a motor: notes with overtones and vibrato, in faint hiss."""
    times = np.arange(sample_count) / SAMPLE_RATE
    notes, note_phases = np.divmod(times * rng.uniform(0.3, 7), 1)
    octaves = rng.uniform(-1, 1, int(notes[-1]) + 1) * max(rng.uniform(-0.5, 1), 0)
    vibrato = 0.4 * rng.random() ** 3 * np.sin(times * rng.uniform(1, 40))
    hertz = 2 ** (rng.uniform(6, 11) + octaves[notes.astype(int)] + vibrato)
    phases, sawtooth_fraction = np.cumsum(hertz / SAMPLE_RATE) % 1, rng.random() ** 2
    tones = sawtooth_fraction * (2 * phases - 1) + (1 - sawtooth_fraction) * np.sin(
        2 * np.pi * phases
    )
    envelope = np.exp(-note_phases * rng.uniform(0, 4)) * (note_phases < rng.uniform(0.3, 1.3))
    waveform: np.ndarray = tones * envelope + rng.normal(0, 10 ** rng.uniform(-4, -2), sample_count)
    return waveform
