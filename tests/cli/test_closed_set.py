"""Closed-set identification, on the command line and in Python."""

import pytest

from whovox import Model, WhovoxError


@pytest.fixture
def ambiguous_model(enrolled_model_path, demo_directory):
    """Linda under two names, so that no open-set result has a speaker."""
    with Model.edit(enrolled_model_path) as model:
        model.forget("John")
        model.forget("Cori")
        model.enroll("Twin", demo_directory / "Linda.opus")
    return model


def test_identify_names_best_speaker_of_any_speech(run_cli, ambiguous_model, clip_paths):
    paths = [clip_paths[name] for name in ("Linda", "John", "silence")]
    for flags, expected in [([], [None] * 3), (["--closed-set"], ["Linda", "Linda", None])]:
        records = run_cli("identify", *paths, "--json", *flags).records
        assert [record["speaker"] for record in records] == expected


def test_timeline_and_stream_have_no_unknown_speaker(ambiguous_model, conversation):
    turns = ambiguous_model.timeline(conversation, rate=16000, closed_set=True)
    assert {turn.speaker for turn in turns} == {"Linda"}
    events = ambiguous_model.stream(closed_set=True).push(conversation)
    assert {event.state for event in events} - {"silence"} == {"speaker"}


def test_listen_has_no_unknown_speaker(
    run_cli, ambiguous_model, conversation, tmp_path, monkeypatch
):
    conversation.tofile(path := tmp_path / "speech.raw")
    with path.open() as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        records = run_cli("listen", "-", "--closed-set").records
    assert {record["state"] for record in records} - {"silence"} == {"speaker"}


def test_closed_set_excludes_threshold(run_cli, ambiguous_model, clip_paths):
    assert run_cli("identify", clip_paths["John"], "--closed-set", "--threshold", 3).status == 2
    with pytest.raises(WhovoxError, match="closed_set"):
        ambiguous_model.stream(closed_set=True, threshold=3)
