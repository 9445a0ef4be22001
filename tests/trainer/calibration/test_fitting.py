"""The fitted grid, against the false acceptance rate (FAR) that the runtime then measures."""

from contextlib import suppress

import numpy as np
import pytest

from whovox import Base, Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox.errors import TooLittleSpeechError
from whovox.kernels.subset import view_array
from whovox_trainer.calibration.fitting import calibrate_base
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.errors import TrainingError
from whovox_trainer.features.frontend import compute_features

COHORT_SIZE = 90


@pytest.fixture(scope="module")
def speech(shared_directory):
    """One recording of at least 14 s from each of COHORT_SIZE speakers."""
    recordings = read_corpus(shared_directory / "speech/train/librispeech-short")
    paths = {recording.speaker: recording.path for recording in recordings}.values()
    waveforms = (samples for samples in map(read_audio, paths) if len(samples) >= 14 * SAMPLE_RATE)
    return [next(waveforms) for _ in range(COHORT_SIZE)]


def test_calibrate_base_rejects_cohort_without_speech(conversation):
    parameters = Base.load("robust").parameters
    recordings = [compute_features(parameters, conversation[:length]) for length in (64000, 0, 0)]
    with pytest.raises(TrainingError, match="speech for 1 of the calibration speakers"):
        calibrate_base(parameters, recordings, [0, 0, 0])


@pytest.mark.parametrize("base_name", ["compact", "robust"])
def test_calibrate_base_gives_nominal_far_on_cohort(base_name, speech):
    """It tests the cohort itself: at 7 bits, two small sets of speakers can differ by a bit."""
    parameters = Base.load(base_name).parameters.copy()
    view_array(parameters.calibration.offsets_q11)[:] = 0
    view_array(parameters.calibration.scales_q6)[:] = 1
    parameters.bandwidth_penalty_q8 = parameters.quality.scale_q4 = parameters.quality.offset_q8 = 0
    features = [compute_features(parameters, samples) for samples in speech]
    model = Model(Base(calibrate_base(parameters, features, [0] * COHORT_SIZE)))

    test_speech = {str(index): samples for index, samples in enumerate(speech)}
    for name, samples in test_speech.items():
        with suppress(TooLittleSpeechError):
            model.enroll(name, samples[: 10 * SAMPLE_RATE], rate=SAMPLE_RATE, force=True)
    assert len(model.speakers) > 0.9 * COHORT_SIZE
    impostor_scores = []
    for name, samples in test_speech.items():
        scores = model.identify(
            samples[10 * SAMPLE_RATE : 14 * SAMPLE_RATE], rate=SAMPLE_RATE
        ).scores
        impostor_scores += [score for speaker, score in scores.items() if speaker != name]
    bits = np.array([5, 6, 7])
    measured_bits = -np.log2((np.array(impostor_scores)[:, None] >= bits).mean(axis=0))
    assert measured_bits == pytest.approx(bits, abs=1)
