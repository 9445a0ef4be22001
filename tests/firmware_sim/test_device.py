"""The budgets of the exported C on emulated processors."""

import numpy as np
import pytest

pytest.importorskip("unicorn", reason="needs the sim extra")

from whovox import Model
from whovox_firmware_sim import BOARDS, TARGETS, ProfileError, check
from whovox_firmware_sim.device import profile_device
from whovox_trainer.features.frontend import FrontEnd

MAX_INSTRUCTIONS = {"cortex-m4": 2_250_000, "cortex-m0plus": 7_000_000, "rv32imc": 7_000_000}


@pytest.mark.parametrize("target", TARGETS)
def test_compact_base_meets_budgets_and_matches_host(model, target):
    profile = profile_device(model, target)
    assert profile.first_difference is None
    assert profile.flash_bytes <= 26 * 1024
    assert profile.ram_bytes + profile.stack_bytes + profile.record_bytes <= 6 * 1024
    assert profile.instructions_per_second <= MAX_INSTRUCTIONS[target]
    assert 0 < profile.silence_instructions_per_second < profile.instructions_per_second / 8
    assert profile.worst_frame_instructions > profile.instructions_per_frame
    expected_stages = ["framing", "gate", "spectrum", "mel", "features", "codebook", "decision"]
    assert list(profile.stage_instructions_per_frame) == expected_stages
    assert min(profile.stage_instructions_per_frame.values()) > 256
    assert 1 < profile.estimated_cycles_per_second / profile.instructions_per_second < 2
    assert 64 < profile.stack_bytes < 512


@pytest.mark.slow
def test_robust_base_meets_budgets_and_runs_in_real_time_on_pico(enroll_twenty_speakers, speech):
    model, audio = enroll_twenty_speakers("robust"), {"audio": speech[0][:48000], "rate": 16000}
    profile = profile_device(model, "cortex-m4", **audio)
    assert profile.flash_bytes <= 128 * 1024
    assert profile.ram_bytes + profile.stack_bytes + profile.record_bytes <= 20 * 1024
    assert profile.instructions_per_second <= 11_000_000
    assert check(profile_device(model, "cortex-m0plus", **audio), BOARDS["pico"].limits).fits


@pytest.mark.slow
def test_large_base_meets_budgets_and_matches_host(enroll_twenty_speakers, speech):
    model = enroll_twenty_speakers("large")
    profile = profile_device(model, "cortex-m4", speech[0][:32000], rate=16000)
    assert profile.first_difference is None
    assert profile.flash_bytes <= 1024 * 1024
    assert profile.ram_bytes + profile.stack_bytes + profile.record_bytes <= 64 * 1024
    assert profile.instructions_per_second <= 40_000_000


@pytest.mark.parametrize(("target", "limit"), [("cortex-m4", 38_000), ("cortex-m0plus", 100_000)])
def test_mfcc_front_end_is_faster_than_cmsis_dsp(train_base, speech, target, limit):
    model = Model(train_base(FrontEnd(hop=160, delta_window=2, mean_normalisation=1.0), 38))
    profile = profile_device(model, target, speech[0][:32000], rate=16000)
    assert 10_000 < profile.frontend_instructions_per_frame <= limit


def test_profile_device_falls_back_to_bundled_speech_for_silence(model):
    profile = profile_device(model, "cortex-m4", np.zeros(8000, np.int16), rate=16000)
    assert (profile.matches_host, profile.costed_on_bundled_speech) == (True, True)
    assert profile.instructions_per_second > 8 * profile.silence_instructions_per_second


def test_profile_device_lists_targets_for_unknown_target(model):
    with pytest.raises(ProfileError, match="cortex-m0plus, cortex-m4, rv32imc"):
        profile_device(model, "avr")
