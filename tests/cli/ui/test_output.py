"""Formatting of results, and escaping of speaker names in every output."""

import unicodedata
from urllib.parse import unquote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from whovox_cli.ui import output


@pytest.mark.parametrize(
    "name", ['O\'Neil, "Jo"/x', "[bold]:smile:[/]", "=1+1", "李 雷", "unknown", "<NA>", "5%20"]
)
def test_commands_preserve_special_name(run_cli, demo_directory, clip_paths, name):
    assert name in run_cli("enroll", name, demo_directory / "John.opus").stdout
    assert name in run_cli("speakers").stdout
    assert name in run_cli("inspect").stdout
    assert f": {name}  score" in run_cli("identify", clip_paths["John"]).stdout
    assert run_cli("identify", "--json", clip_paths["John"]).records[0]["speaker"] == name
    rows = [
        line.split()
        for line in run_cli("identify", "--rttm", clip_paths["John"]).stdout.splitlines()
    ]
    assert {len(row) for row in rows} == {10}
    assert {unquote(row[7]) for row in rows if row[7] != "<NA>"} == {name}
    assert name in run_cli("forget", name).stdout


def test_commands_never_print_control_characters(run_cli, demo_directory, enrolled_model_path):
    control_name = "\x1b[2J\x9b31m\x07Eve"
    for args in (
        ("enroll", control_name, demo_directory / "John.opus"),
        ("speakers",),
        ("inspect",),
        ("identify", control_name),
        ("identify", "--json", control_name),
        ("forget", control_name),
    ):
        result = run_cli(*args)
        assert (result.stdout + result.stderr).replace("\n", "").isprintable()


def test_format_speaker_distinguishes_names_from_unknown():
    labels = [output.format_speaker(name) for name in (None, "unknown", "(unknown)", '"(unknown)"')]
    assert len(set(labels)) == 4
    assert output.format_speaker("\u3164(unknown)").startswith('"')


@given(st.text(min_size=1))
def test_format_speaker_returns_one_printable_line(name):
    assert len(output.format_speaker(name).splitlines()) == 1
    assert "Cc" not in map(unicodedata.category, output.format_speaker(name))


@pytest.mark.parametrize(
    ("seconds", "expected"), [(0, "0:00.00"), (59.999, "1:00.00"), (75.5, "1:15.50")]
)
def test_format_timestamp_gives_minutes_and_seconds(seconds, expected):
    assert output.format_timestamp(seconds) == expected
