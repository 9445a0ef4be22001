"""The live terminal displays."""

from types import SimpleNamespace

from whovox import Event
from whovox_cli.ui import displays


def test_stream_display_shows_reason_and_onset_threshold(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with displays.StreamDisplay() as display:
        display.log_event(Event(1.0, "unknown", None, 8.23, "below_threshold"))
        display.update_meters(SimpleNamespace(level_db=-20, scores={"Ann": 8.23}), 7.0, "")
    screen = capsys.readouterr().out
    assert "score below the threshold" in screen
    assert "8.23" in screen
    assert "accepted from 8.25, and kept down to 6.25" in screen


def test_enrolment_display_rounds_remaining_seconds_up(capsys, monkeypatch):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    with displays.EnrolmentDisplay("Ann", "", 15) as display:
        display.update_meters(SimpleNamespace(level_db=-20, seconds=14.7))
    assert "1 s more" in capsys.readouterr().err
