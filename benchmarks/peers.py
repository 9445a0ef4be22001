"""Times the whole pipeline against other libraries on one core, for docs/speed.md.

whovox goes from samples to decisions among 20 speakers. librosa computes only the MFCCs, with the
paper's window, hop and bands; "with GMMs" adds their deltas and one scikit-learn mixture per
speaker. Resemblyzer goes from samples to an embedding, with its defaults.
The systems are interleaved on the same audio, and compared by median CPU time. The status is 1 if a
speed-up is below its limit in MIN_SPEED_UPS.
"""

import sys
import time

import librosa
import numpy as np
import torch
import trials
from resemblyzer_peer import load_resemblyzer
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from whovox.audio import SAMPLE_RATE

ROUND_COUNT, COMPONENT_COUNT = 5, 32
MFCC, GMMS, RESEMBLYZER = "librosa's MFCC alone", "librosa with GMMs", "Resemblyzer"
MIN_SPEED_UPS = (("compact", MFCC, 2), ("compact", GMMS, 10), ("robust", RESEMBLYZER, 10))


def compute_mfcc(samples):
    settings = {"n_fft": 512, "win_length": 400, "hop_length": 160, "window": "hamming"}
    return librosa.feature.mfcc(y=samples, sr=SAMPLE_RATE, n_mfcc=13, n_mels=24, **settings)


def compute_mfcc_with_deltas(samples):
    cepstra = compute_mfcc(samples)
    deltas = (librosa.feature.delta(cepstra, order=order) for order in (1, 2))
    return np.vstack([cepstra, *deltas]).T


def convert_to_float(samples):
    return samples.astype(np.float32) / 32768


def create_peer_systems(enrolment, names):
    """Return each peer's function of float samples, by label."""
    settings = {"covariance_type": "diag", "reg_covar": 0.1, "random_state": 0}
    mixtures = []
    for name in names:
        samples = convert_to_float(np.concatenate(trials.select_speaker_audio(enrolment, name)))
        mixture = GaussianMixture(COMPONENT_COUNT, **settings)
        mixtures.append(mixture.fit(compute_mfcc_with_deltas(samples)))

    def identify_with_gmms(samples):
        features = compute_mfcc_with_deltas(samples)
        return np.argmax([mixture.score(features) for mixture in mixtures])

    encoder = load_resemblyzer()
    from resemblyzer import preprocess_wav

    def compute_embedding(samples):
        return encoder.embed_utterance(preprocess_wav(samples))

    return {MFCC: compute_mfcc, GMMS: identify_with_gmms, RESEMBLYZER: compute_embedding}


def create_whovox_systems(model):
    """Return a function of int16 samples for each way to use `model`, by label."""

    def run_stream(samples, chunk_length):
        stream, starts = model.stream(), range(0, len(samples), chunk_length)
        return [stream.push(samples[start : start + chunk_length]) for start in starts]

    return {
        "identify": lambda samples: model.identify(samples, rate=SAMPLE_RATE),
        "stream": lambda samples: run_stream(samples, len(samples)),
        "stream, 10 ms chunks": lambda samples: run_stream(samples, SAMPLE_RATE // 100),
    }


def measure_speeds(workloads, audio_seconds):
    """Return the speed of each (function, inputs) in `workloads`, as a multiple of real time."""
    durations = {label: [] for label in workloads}
    for _ in range(1 + ROUND_COUNT):  # The first round is a warm-up.
        for label, (function, inputs) in workloads.items():
            start = time.process_time()
            for samples in inputs:
                function(samples)
            durations[label].append(time.process_time() - start)
    return {label: audio_seconds / np.median(seconds[1:]) for label, seconds in durations.items()}


def main():
    arguments = trials.parse_arguments(__doc__)
    enrolment = trials.read_clips(arguments.speech, "enroll")
    names = list(dict(enrolment))[: trials.CANDIDATE_COUNT]
    models = {base: trials.build_model(base, enrolment, names) for base in arguments.bases}
    clips = [samples for _, samples in trials.read_clips(arguments.speech, "other-session")[::6]]
    audio_seconds = sum(map(len, clips)) / SAMPLE_RATE
    peers, columns = create_peer_systems(enrolment, names), []
    for inputs in (clips, [np.concatenate(clips)]):
        float_inputs = list(map(convert_to_float, inputs))
        workloads = {label: (function, float_inputs) for label, function in peers.items()}
        for base, model in models.items():
            for label, function in create_whovox_systems(model).items():
                workloads[f"{base}: {label}"] = function, inputs
        columns.append(measure_speeds(workloads, audio_seconds))
    rows = [[label, *(round(speeds[label]) for speeds in columns)] for label in columns[0]]
    headings = ["Multiple of real time", "3.55 s clips", f"{audio_seconds / 60:.1f} minutes"]
    trials.print_table(headings, rows)
    status = 0
    for base, peer, min_speed_up in MIN_SPEED_UPS:
        if base in models:
            labels = f"{base}: identify", f"{base}: stream"
            speed_up = min(speeds[label] / speeds[peer] for label in labels for speeds in columns)
            print(f"{base} is {speed_up:.1f} times as fast as {peer} (required: {min_speed_up})")
            status |= int(speed_up < min_speed_up)
    return status


if __name__ == "__main__":
    torch.set_num_threads(1)
    with threadpool_limits(1):
        sys.exit(main())
