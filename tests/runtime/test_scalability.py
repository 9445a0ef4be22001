"""Ten hours of audio, and a thousand speakers."""

import tracemalloc
from itertools import groupby

import numpy as np
import pytest

from whovox import Enrolment, Model
from whovox.kernels.subset import view_array


@pytest.mark.slow
def test_stream_is_stable_for_ten_hours(model, padded_conversation, reference_turns):
    stream, onset_times = model.stream(), []
    for index in range(1000):
        if index == 900:
            tracemalloc.start()
        turns = groupby(
            (event for event in stream.push(padded_conversation) if event.speaker),
            lambda event: event.speaker,
        )
        events = [next(turn) for _, turn in turns]
        assert [event.speaker for event in events] == [name for _, _, name in reference_turns]
        if index in (1, 999):
            onset_times.append([event.time - index * 36 for event in events])
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    # The noise floor's periods have another phase in each repetition, which moves marginal onsets.
    assert np.median(np.abs(np.subtract(*onset_times))) < 0.25
    assert allocated_bytes < 20_000


def test_utterance_scores_survive_accumulator_saturation(model, turn_clips):
    samples, stream = np.concatenate(turn_clips["John"] * 40), model.stream()
    stream.begin_utterance()
    stream.push(samples)
    # Scale the accumulators almost to saturation, as hours of speech would.
    state = stream._statistics.state
    histogram, statistics = view_array(state.vq.histogram), state.encoder.statistics
    factor = 2**20 // statistics.weight if statistics.weight else 0xFFFF // int(histogram.max())
    histogram *= factor
    view_array(statistics.embedding_sum_q10)[:] *= factor
    statistics.weight *= factor
    stream.push(np.tile(samples, 3))
    expected = model.identify(samples, rate=16000).scores
    assert stream.finish_utterance().scores == pytest.approx(expected, abs=0.3)


def test_score_is_unchanged_among_thousand_speakers(model, turn_clips, demo_directory, tmp_path):
    clip, enrolment = turn_clips["John"][0], Enrolment(model.base)
    expected_score = model.identify(clip, rate=16000).scores["John"]
    enrolment.add(demo_directory / "Cori.opus")
    for index in range(997):
        model.add(f"speaker {index}", enrolment)
    model.save(tmp_path / "large.wvx")
    scores = Model.load(tmp_path / "large.wvx").identify(clip, rate=16000).scores
    assert (len(scores), scores["John"]) == (1000, expected_score)
