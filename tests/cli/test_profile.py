"""`whovox profile`."""

import sys
from importlib.util import find_spec

import pytest

from whovox_firmware_sim import BOARDS, TARGETS

requires_extras = pytest.mark.skipif(
    not (find_spec("unicorn") and find_spec("matplotlib")), reason="needs the sim and report extras"
)


@requires_extras
def test_profile_prints_board_fit_as_json(run_cli, enrolled_model_path, clip_paths):
    result = run_cli("profile", "--board", "nrf52840", "--audio", clip_paths["John"], "--json")
    (profile,) = result.records
    assert (result.status, profile["matches_host"], profile["fits"]) == (0, True, True)
    assert (profile["target"], profile["mhz"], profile["overruns"]) == ("cortex-m4", 64, 0)
    assert profile["flash_headroom_bytes"] == 2**20 - profile["flash_bytes"]
    assert profile["ram_headroom_bytes"] == 2**18 - profile["ram_bytes"] - profile["stack_bytes"]
    frontend_count = profile["frontend_instructions_per_frame"]
    assert frontend_count < profile["worst_frame_instructions"] < profile["instructions_per_second"]


@requires_extras
def test_profile_fails_above_limits_after_table_and_plot(
    run_cli, enrolled_model_path, clip_paths, tmp_path
):
    limits = ("--board", "stm32f411", "--flash", "8K", "--ram", "1.5kb", "--mhz", 0.5)
    plot_path = tmp_path / "cost.svg"
    result = run_cli("profile", *limits, "--audio", clip_paths["John"], "--plot", plot_path)
    assert result.status == 1
    for text in ("the limit is 8,192", "the limit is 1,536", "MHz"):
        assert text in result.stderr
    for text in ("spectrum", "estimated", "silence"):
        assert text in result.stdout
    assert "encoder" in plot_path.read_text()


@requires_extras
def test_profile_reports_host_latency_speed_and_memory(run_cli, enrolled_model_path, tmp_path):
    (profile,) = run_cli("profile", "--target", "host", "--json").records
    assert list(profile["latency_us"].values()) == sorted(profile["latency_us"].values())
    assert profile["real_time_factor"] > 0
    assert 1000 < profile["state_bytes"] < 10**7 < profile["peak_memory_bytes"]
    assert "latency, p99" in run_cli("profile", "--plot", tmp_path / "host.png").stdout
    assert (tmp_path / "host.png").read_bytes().startswith(b"\x89PNG")
    assert "cannot be written" in run_cli("profile", "--plot", tmp_path / "no/host.png").stderr


def test_profile_prints_install_command_without_sim_extra(
    run_cli, enrolled_model_path, monkeypatch
):
    for name in ("device", "emulator.image"):
        monkeypatch.delitem(sys.modules, f"whovox_firmware_sim.{name}", raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    result = run_cli("profile", "--target", "rv32imc")
    assert (result.status, result.stdout) == (1, "")
    assert 'pip install ".[sim]"' in result.stderr


def test_profile_help_lists_every_board_and_target(run_cli):
    text = "".join(run_cli("profile", "--help").stdout.split())
    assert "|".join(BOARDS) in text
    assert "|".join(TARGETS) in text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--target avr", "avr"),
        ("--board pico --target cortex-m4", "has a cortex-m0plus"),
        ("--flash 24K", "need a --board"),
        ("--board pico --ram lots", "expected a size"),
        ("--board pico --mhz 0", "finite frequency"),
        ("--board pico --mhz nan", "finite frequency"),
        ("--target cortex-m4 --buffer 4", "needs a clock"),
        ("--plot model.wvx", "must end in"),
    ],
)
def test_profile_reports_usage_error(run_cli, arguments, message):
    result = run_cli("profile", *arguments.split())
    assert result.status == 2
    assert message in result.stderr
