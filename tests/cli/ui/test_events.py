"""The JSON line of a stream event."""

import json

from hypothesis import given
from hypothesis import strategies as st

from whovox import Event
from whovox_cli.ui.events import format_event_json


@given(st.text(min_size=1))
def test_format_event_json_round_trips_any_name(name):
    line = format_event_json(Event(1.5, "speaker", name, 9.0))
    assert line.isascii()
    assert json.loads(line) == {"time": 1.5, "state": "speaker", "speaker": name, "score": 9}


def test_format_event_json_has_fixed_layout():
    assert (
        format_event_json(Event(36000.1, "unknown", None, -0.0, "ambiguous"))
        == '{"time": 36000.10, "state": "unknown", "speaker": null, "score": 0.00, '
        '"reason": "ambiguous"}'
    )
