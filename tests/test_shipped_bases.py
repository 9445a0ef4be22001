"""The shipped bases keep their accuracy on the trials, measured through the command line."""

import json
import shlex
import subprocess
import sys

import pytest

# All values are percentages. The error and acceptance limits are the results in docs/accuracy.md
# with a tolerance of about one point, because decoders may round differently.
# Identification error in the same session, another session and another room.
MAX_ERROR_RATES = {
    "compact": (2.5, 21.5, 32),
    "large": (3, 12.5, 22),
    "robust": (2.5, 12.5, 23.5),
    "selected": (5, 19, 42),
}
# Open set: correctly accepted targets.
MIN_ACCEPTANCE_RATES = {"compact": 53, "large": 72, "robust": 68, "selected": 47}
# Open set: misidentified targets, accepted impostors and accepted non-speech clips.
MAX_OPEN_SET_ERROR_RATES = {
    "compact": (3, 5, 2.5),
    "large": (2, 4, 1),
    "robust": (2, 4, 1),
    "selected": (3, 5, 5),
}


@pytest.mark.parametrize("base_name", MAX_ERROR_RATES)
@pytest.mark.slow
def test_shipped_base_meets_accuracy_limits(base_name, shared_directory):
    cli_command = shlex.join([sys.executable, "-m", "whovox_cli"])
    paths = shared_directory / "tools/score.py", shared_directory / "speech/trials"
    command = [sys.executable, *paths, "--command", cli_command, "--base", base_name]
    report = json.loads(subprocess.check_output(command))
    acceptance_rate, *open_set_error_rates = report.pop("household").values()
    assert acceptance_rate >= MIN_ACCEPTANCE_RATES[base_name]
    error_rates = [condition["error"] for condition in report.values()] + open_set_error_rates
    limits = MAX_ERROR_RATES[base_name] + MAX_OPEN_SET_ERROR_RATES[base_name]
    for error_rate, limit in zip(error_rates, limits, strict=True):
        assert error_rate <= limit, report
