"""Compares a UBM and a base from one sketch of speech with EM and k-means on the sketched frames.

    python benchmarks/sketched_speech.py [BASE]

All are trained on train/ with the features of BASE, and scored on trials/, on which nothing may be
tuned. The status is 1 if a result of the sketch exceeds its limit.
"""

import sys
import time

import numpy as np
import trials
from threadpoolctl import threadpool_limits
from trials import CONDITIONS, build_model, read_clips

from whovox import Base
from whovox.audio import read_audio
from whovox_trainer.augmentation.perturbation import normalise_peak
from whovox_trainer.augmentation.synthesis import synthesise_noise
from whovox_trainer.data.corpus import find_audio_files
from whovox_trainer.evaluation.metrics import Detection
from whovox_trainer.features.batch_kernels import select_speech
from whovox_trainer.features.frontend import compute_features
from whovox_trainer.features.projection import compute_projected_vectors
from whovox_trainer.mixture import fit
from whovox_trainer.mixture.map_adaptation import adapt_means, compute_log_likelihood_ratios
from whovox_trainer.mixture.ubm import DEFAULT_COMPONENT_COUNT, train_ubm_by_em
from whovox_trainer.refitting import base_from_sketch, refit_codebook
from whovox_trainer.sketch import Design
from whovox_trainer.sketch.speech_features import extract_features
from whovox_trainer.training_data import SAMPLE_FRAME_COUNT, SYNTHETIC_NOISE_COUNT
from whovox_trainer.vq.codebook import Codebook, add_codebook, fit_centroids

MAX_EER_GAP, MAX_ERROR_GAP = 1, 3  # percentage points by which the sketch may be worse
MAX_FAR_PERCENT = 5


def train_kmeans_base(base, features, rng):
    """Return `base` with the codebook that `train` would fit to `features`, and its calibration."""
    noises = (normalise_peak(synthesise_noise(rng), -10) for _ in range(SYNTHETIC_NOISE_COUNT))
    noise_features = np.concatenate([compute_features(base.parameters, noise) for noise in noises])
    speech_features = rng.permutation(features)[:SAMPLE_FRAME_COUNT]
    codebook = Codebook(fit_centroids(base.parameters, speech_features, noise_features, rng))
    return Base(add_codebook(base.parameters, codebook, speech_features, noise_features))


def measure_eers(ubm, base, speech_directory):
    """Yield the GMM-UBM equal error rate in each of CONDITIONS, in percent."""
    features_by_name = {}
    for name, samples in read_clips(speech_directory, "enroll"):
        features_by_name.setdefault(name, []).append(extract_features(base, [samples]))
    names, enrolments = list(features_by_name), map(np.concatenate, features_by_name.values())
    speaker_means = np.array([adapt_means(ubm, frames).means for frames in enrolments])
    for condition in CONDITIONS:
        clips = read_clips(speech_directory, condition)
        scores = [
            compute_log_likelihood_ratios(ubm, speaker_means, extract_features(base, [samples]))
            for _, samples in clips
        ]
        test_speakers = np.repeat([names.index(name) for name, _ in clips], len(names))
        sides = test_speakers, np.tile(np.arange(len(names)), len(clips))
        yield 100 * Detection.from_scores(np.ravel(scores), np.equal(*sides), *sides).eer.value


def measure_base(base, speech_directory):
    """Return the identification error in each of CONDITIONS, and then the open-set rates."""
    enrolment = read_clips(speech_directory, "enroll")
    model = build_model(base, enrolment)
    errors = [
        trials.measure_identification_error(model, read_clips(speech_directory, condition))
        for condition in CONDITIONS
    ]
    enrolled_sets = trials.list_enrolled_sets(speech_directory)
    models = [build_model(base, enrolment, names) for names in enrolled_sets]
    test_clips = read_clips(speech_directory, "other-session")
    return errors + trials.measure_open_set_rates(models, test_clips)


def compute_worst_gap(row, reference_row):
    """Return the most that `row` exceeds `reference_row` by, over the columns of CONDITIONS."""
    columns = range(1, 1 + len(CONDITIONS))
    return max(round(float(row[index]) - float(reference_row[index]), 1) for index in columns)


def compare_methods(base, speech_directory):
    """Print the tables for `base`, and return whether the sketch is within all limits."""
    parameters, rng = base.parameters, np.random.default_rng(0)
    paths = find_audio_files(speech_directory / "train")
    file_features = (compute_features(parameters, read_audio(path)) for path in paths)
    features = np.concatenate([select_speech(parameters, frames)[0] for frames in file_features])
    vectors = compute_projected_vectors(parameters, features)
    sketch = Design().create_sketch(vectors, base).add_points(vectors)
    print(f"{len(vectors):,} frames, m = {len(sketch.frequencies):,}\n")

    rows = []
    for label, train_ubm in {
        "sketch": lambda: fit(sketch, DEFAULT_COMPONENT_COUNT),
        "EM": lambda: train_ubm_by_em(vectors, DEFAULT_COMPONENT_COUNT),
    }.items():
        start = time.process_time()
        ubm, seconds = train_ubm(), time.process_time() - start
        eers = measure_eers(ubm, base, speech_directory)
        rows.append([label, *(f"{eer:.1f}" for eer in eers), f"{seconds:.0f}"])
    trials.print_table([f"EER %, K = {DEFAULT_COMPONENT_COUNT}", *CONDITIONS, "CPU s to fit"], rows)
    eer_gap = compute_worst_gap(*rows)

    sample = rng.permutation(vectors)[:SAMPLE_FRAME_COUNT]
    bases = {
        "Refitted from the sketch": base_from_sketch(sketch),
        "Refitted on the real frames": Base(refit_codebook(base, sample, len(vectors))[0]),
        "k-means from scratch on the real frames": train_kmeans_base(base, features, rng),
    }
    rows = [[label, *measure_base(new_base, speech_directory)] for label, new_base in bases.items()]
    error_headings = (f"Error, {condition}" for condition in CONDITIONS)
    trials.print_table(["Codebook", *error_headings, "Correct", "Misidentified", "FAR"], rows)
    error_gap = max(compute_worst_gap(rows[0], reference_row) for reference_row in rows[1:])
    far_percent = float(rows[0][-1])
    return eer_gap <= MAX_EER_GAP and error_gap <= MAX_ERROR_GAP and far_percent <= MAX_FAR_PERCENT


if __name__ == "__main__":
    arguments = trials.parse_arguments(__doc__, ["compact"])
    with threadpool_limits(1):
        results = [compare_methods(Base.load(base), arguments.speech) for base in arguments.bases]
    sys.exit(not all(results))
