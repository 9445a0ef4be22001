"""The agreement of the exported C on emulated processors with the host."""

import dataclasses
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("unicorn", reason="needs the sim extra")

from whovox import Base, Model
from whovox_firmware_sim import TARGETS
from whovox_firmware_sim.emulator.image import build_image
from whovox_firmware_sim.emulator.lockstep import Lockstep
from whovox_trainer.features.frontend import FrontEnd


@pytest.fixture(scope="module")
def extreme_samples(speech):
    """Silence, bursts of full-scale square waves and noise, and speech at two levels."""
    rng, indices = np.random.default_rng(0), np.arange(2400)
    bursts = [np.where(indices // half_period % 2, 32767, -32768) for half_period in (1, 2, 7, 160)]
    bursts += [rng.integers(-32768, 32768, 2400), rng.choice([-32768, 32767], 2400)]
    segments = [segment for burst in bursts for segment in (rng.integers(-9, 9, 800), burst)]
    segments = [np.zeros(2000), *segments, speech[0][:24000], speech[1][:16000] // 100]
    return np.concatenate(segments).astype(np.int16)


@pytest.fixture(
    scope="module",
    params=[
        "compact",
        "robust",
        str(Path(__file__).parents[2] / "formats/version1/encoder.wvx"),
        (FrontEnd(hop=160, delta_window=2, mean_normalisation=1.0), 38, False),
        (FrontEnd(hop=480, bands=13, label_every=2), 3, False),
        (FrontEnd(bands=40, mean_normalisation=0.5), 18, True),
    ],
    ids=["compact", "robust", "migrated", "paper", "small", "pca"],
)
def model_variant(request, train_base, enroll_twenty_speakers):
    if isinstance(request.param, str):
        return enroll_twenty_speakers(request.param)
    front_end, k, use_pca = request.param
    return enroll_twenty_speakers(train_base(front_end, k, use_pca=use_pca))


@pytest.mark.parametrize("target", TARGETS)
def test_device_matches_host_on_extreme_input(model_variant, extreme_samples, speech, target):
    lockstep = Lockstep(model_variant, build_image(model_variant, TARGETS[target]))
    assert lockstep.compare_stream(extreme_samples).is_active.mean() > 0.4
    lockstep.compare_utterance(extreme_samples)
    lockstep.compare_enrolment(np.append(extreme_samples, speech[2][:100_000]))
    assert lockstep.first_difference is None


@pytest.mark.parametrize(
    ("compare", "expected"),
    [
        (Lockstep.compare_stream, "state.frontend at "),
        (Lockstep.compare_utterance, "the utterance's scores"),
        (Lockstep.compare_enrolment, "the enrolment statistics"),
    ],
)
def test_lockstep_detects_device_with_other_parameters(model, speech, compare, expected):
    parameters = model.base.parameters.copy()
    parameters.frontend.floor_shift = 8
    enrolled_set = dataclasses.replace(model.enrolled_set, base=Base(parameters))
    image = build_image(Model.from_enrolled_set(enrolled_set), TARGETS["cortex-m4"])
    compare(lockstep := Lockstep(model, image), speech[0][:48000])
    assert lockstep.first_difference.startswith(expected)
