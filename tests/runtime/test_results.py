"""The `reason` of each result that accepts no speaker."""

import numpy as np
import pytest

from whovox import Model


def collect_reasons(model, clip, **options):
    """Return the reason from `identify`, and the sets from `timeline` and a stream."""
    events = model.stream(**options).push(clip)
    return (
        model.identify(clip, rate=16000, **options).reason,
        {turn.reason for turn in model.timeline(clip, rate=16000, **options)},
        {event.reason for event in events if event.state == "unknown"},
    )


def test_reason_is_none_for_accepted_speaker(model, turn_clips):
    assert collect_reasons(model, turn_clips["John"][0], threshold=-100)[:2] == (None, {None})
    events = model.stream().push(np.pad(turn_clips["John"][0], (0, 32000)))
    assert [(event.state, event.reason) for event in events[-2:]] == [
        ("speaker", None),
        ("silence", None),
    ]


def test_reason_is_below_threshold(model, turn_clips):
    expected = "below_threshold"
    reasons = collect_reasons(model, turn_clips["John"][0], threshold=100)
    assert reasons == (expected, {expected}, {expected})


def test_reason_is_ambiguous_for_tied_scores(model, demo_directory, turn_clips):
    model.enroll("Duplicate", demo_directory / "John.opus")
    reasons = collect_reasons(model, turn_clips["John"][0], threshold=-100)
    assert reasons == ("ambiguous", {"ambiguous"}, {"ambiguous"})
    assert model.verify("Duplicate", turn_clips["John"][0], rate=16000).reason == "ambiguous"


def test_reason_is_insufficient_speech(model, turn_clips):
    clip = turn_clips["John"][0]
    prefixes = (clip[:length] for length in range(0, len(clip), 320))
    shortest = next(prefix for prefix in prefixes if model.identify(prefix, rate=16000).scores)
    assert model.identify(shortest, rate=16000, threshold=-100).reason == "insufficient_speech"
    assert model.verify("John", shortest, rate=16000).reason == "insufficient_speech"


def test_reason_is_no_speakers_for_an_empty_model(model, turn_clips):
    empty_model, clip = Model(model.base), turn_clips["John"][0]
    assert [event.reason for event in empty_model.stream().push(clip)] == ["no_speakers"]
    assert [turn.reason for turn in empty_model.timeline(clip, rate=16000)] == ["no_speakers"]


@pytest.mark.parametrize(
    ("name", "threshold", "expected"),
    [("John", None, None), ("Cori", None, "below_threshold"), ("Cori", -100, "other_speaker")],
)
def test_verify_gives_the_reason_for_the_claimed_speaker(
    model, turn_clips, name, threshold, expected
):
    assert (
        model.verify(name, turn_clips["John"][0], rate=16000, threshold=threshold).reason
        == expected
    )
