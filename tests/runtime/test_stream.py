"""Streaming identification, and decisions on single utterances."""

from itertools import groupby, pairwise

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from whovox import WhovoxError


def collect_events(model, samples, split_indices=(), **options):
    stream = model.stream(**options)
    events = [event for chunk in np.split(samples, split_indices) for event in stream.push(chunk)]
    return events + stream.finish()


def get_speaker_names(events):
    return [event.speaker for event in events if event.speaker]


def get_turn_onsets(events):
    """Return each turn's first event. An unknown interval does not end a speaker's turn."""
    accepted_events = (event for event in events if event.speaker)
    return [next(run) for _, run in groupby(accepted_events, lambda event: event.speaker)]


def test_stream_tracks_conversation_with_few_dropouts(model, conversation, reference_turns):
    events = collect_events(model, conversation)
    assert get_speaker_names(get_turn_onsets(events)) == [name for _, _, name in reference_turns]
    assert len(get_speaker_names(events)) <= len(reference_turns) + 2
    pairs = zip(get_turn_onsets(events), reference_turns, strict=True)
    delays = [event.time - start for event, (start, _, _) in pairs]
    assert min(delays) > 0
    assert np.median(delays) < 2.5


def test_stream_detects_speaker_change_without_pause(model, turn_clips):
    expected_names = ["John", "Cori", "Linda"]
    events = collect_events(
        model, np.concatenate([turn_clips[name][-1][1600:-1600] for name in expected_names])
    )
    assert get_speaker_names(get_turn_onsets(events)) == expected_names
    assert "silence" not in [event.state for event in events]


def test_stream_releases_speaker_soon_after_impostor_starts(model, turn_clips):
    model.forget("Cori")
    john_samples = turn_clips["John"][0]
    *_, accepted_event, last_event = collect_events(
        model, np.concatenate([john_samples, *turn_clips["Cori"]])
    )
    assert (accepted_event.speaker, last_event.state) == ("John", "unknown")
    assert last_event.time < len(john_samples) / 16000 + 1.5


def test_stream_reports_silence_after_one_second(model, turn_clips):
    stream = model.stream()
    stream.push(turn_clips["John"][0])
    assert max(stream.scores, key=stream.scores.get) == "John"
    [event] = stream.push(np.zeros(32000, np.int16))
    assert (event.state, event.speaker, event.score) == ("silence", None, None)
    assert event.time == pytest.approx(len(turn_clips["John"][0]) / 16000 + 1, abs=0.4)
    assert stream.scores == {}


@settings(max_examples=20)
@given(
    chunk_sizes=st.lists(st.integers(0, 5000), min_size=1, max_size=30),
    rate=st.sampled_from([16000, 44100]),
)
def test_stream_events_are_independent_of_chunk_sizes(
    enrolled_model, conversation, chunk_sizes, rate
):
    samples = soxr.resample(conversation[:192_000] / 32768, 16000, rate)
    split_indices = np.cumsum(np.resize(chunk_sizes, 400))
    expected = collect_events(enrolled_model, samples, rate=rate)
    assert len(expected) > 2
    assert collect_events(enrolled_model, samples, split_indices, rate=rate) == expected


def test_stream_accepts_single_sample_chunks(model, conversation):
    samples = conversation[:48000]
    assert (
        collect_events(model, samples, range(1, len(samples)))
        == collect_events(model, samples)
        != []
    )


def test_stream_emits_events_only_on_change(model, conversation):
    events = collect_events(model, np.tile(conversation, 3))
    assert all((a.state, a.speaker) != (b.state, b.speaker) for a, b in pairwise(events))


def test_begin_utterance_discards_previous_speaker(model, turn_clips):
    stream = model.stream()
    stream.push(np.concatenate(turn_clips["John"]))
    stream.begin_utterance()
    assert stream.push(turn_clips["Cori"][0][:32000]) == []
    decision = stream.finish_utterance()
    expected = model.identify(turn_clips["Cori"][0][:32000], rate=16000)
    assert decision.speaker == "Cori"
    assert decision.scores == pytest.approx(expected.scores, abs=2)
    assert [event.state for event in stream.push(np.zeros(160, np.int16))] == ["silence"]


def test_finish_utterance_requires_begin_utterance(model):
    with pytest.raises(WhovoxError, match="begin_utterance"):
        model.stream().finish_utterance()


def test_use_continues_with_changed_model(model, turn_clips):
    stream = model.stream()
    assert get_speaker_names(stream.push(turn_clips["Cori"][0])) == ["Cori"]
    model.forget("Linda")
    stream.use(model)
    # Only Cori's index has changed, which is no event.
    assert get_speaker_names(stream.push(turn_clips["Cori"][0])) == []
    model.forget("Cori")
    stream.use(model)
    events = stream.push(turn_clips["Cori"][0])
    assert [event.state for event in events] == ["silence", "unknown"]


def test_level_db_is_relative_to_full_scale(model):
    stream = model.stream()
    assert stream.level_db == -96
    stream.push(0.1 * np.sin(2 * np.pi * np.arange(16000) / 16))
    assert stream.level_db == pytest.approx(-23, abs=0.2)
