"""Models to profile: shipped bases with 20 speakers, and bases of other dimensions."""

import numpy as np
import pytest

from whovox import Base, Enrolment, Model
from whovox.audio import read_audio
from whovox_trainer.features.projection import Projection, create_mfcc_projection
from whovox_trainer.vq.codebook import Codebook, add_codebook, fit_centroids


@pytest.fixture(scope="session")
def speech(demo_directory):
    """The samples of the three demo speakers."""
    return [read_audio(demo_directory / f"{name}.opus") for name in ("Linda", "John", "Cori")]


@pytest.fixture(scope="session")
def enroll_twenty_speakers(speech):
    """Return a model of `base` with the speaker count that the budgets assume."""

    def enroll_twenty_speakers(base):
        model = Model(base)
        for index in range(20):
            enrolment = Enrolment(model.base, check_speakers=False)
            enrolment.push(speech[index % 3][4000 * index :])
            model.add(f"Name{index:02}", enrolment)
        return model

    return enroll_twenty_speakers


@pytest.fixture(scope="session")
def model(enroll_twenty_speakers):
    return enroll_twenty_speakers("compact")


@pytest.fixture(scope="session")
def train_base(speech):
    """Quickly train a base on the first `k` MFCC features, or on `k` principal components."""

    def train_base(front_end, k, *, use_pca=False):
        rng = np.random.default_rng(0)
        features = np.concatenate([front_end.compute_features(samples) for samples in speech])
        bursts = rng.normal(0, 3000, 32000) * (np.arange(32000) // 4000 % 2 + 0.01)
        noise_features = front_end.compute_features(bursts.astype(np.int16))
        if use_pca:
            components = np.linalg.svd(features - features.mean(0), full_matrices=False)[2][:k]
            projection = Projection(front_end, components, np.zeros(k, int), np.zeros(k))
        else:
            projection = create_mfcc_projection(front_end).select_outputs(np.arange(k), np.ones(k))
        parameters = projection.standardise(features).create_parameters()
        centroids = fit_centroids(parameters, features, noise_features, rng)
        parameters = add_codebook(parameters, Codebook(centroids), features, noise_features)
        compact = Base.load("compact").parameters
        parameters.calibration = compact.calibration
        parameters.threshold_q8, parameters.margin_q8 = compact.threshold_q8, compact.margin_q8
        parameters.vq_config.kl_weight_q8 = compact.vq_config.kl_weight_q8
        return Base(parameters)

    return train_base
