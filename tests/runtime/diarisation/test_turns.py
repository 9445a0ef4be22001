"""`Model.diarize` and `Model.timeline`: clusters, names and times."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whovox import Model, WhovoxError
from whovox.audio import read_audio
from whovox.diarisation import clustering, naming
from whovox.speech_frames import extract_speech_frames


def collect_by_reference_turn(turns, reference_turns, attribute):
    """Return the `attribute` of the turn that overlaps each reference turn most."""
    return [
        getattr(max(turns, key=lambda turn: min(end, turn.end) - max(start, turn.start)), attribute)
        for start, end, _ in reference_turns
    ]


def extract_frames(base, *clips):
    """Return the frames of the concatenated `clips`, and the index of each frame's clip."""
    [frames] = extract_speech_frames(base, [np.concatenate(clips)])
    return frames, np.searchsorted(np.cumsum(list(map(len, clips))), frames.start_samples)


@pytest.mark.parametrize("speakers", [None, 3])
def test_diarize_clusters_unknown_speakers(model, conversation, reference_turns, speakers):
    turns = Model(model.base).diarize(conversation, rate=16000, speakers=speakers)
    assert collect_by_reference_turn(turns, reference_turns, "cluster") == [1, 2, 3, 2, 1, 3]
    assert {(turn.speaker, turn.score, turn.reason) for turn in turns} == {
        (None, None, "no_speakers")
    }


def test_diarize_names_clusters_without_renumbering(model, conversation, reference_turns):
    model.forget("John")
    turns = model.diarize(conversation, rate=16000)
    expected = ["Linda", None, "Cori", None, "Linda", "Cori"]
    assert collect_by_reference_turn(turns, reference_turns, "speaker") == expected
    assert collect_by_reference_turn(turns, reference_turns, "cluster") == [1, 2, 3, 2, 1, 3]
    results = {(turn.cluster, turn.speaker, turn.score) for turn in turns}
    assert len(results) == len({turn.cluster for turn in turns})
    assert all((score >= model.threshold) == (name is not None) for _, name, score in results)


def test_diarize_finds_one_speaker_in_monologue(model, demo_directory):
    assert {turn.cluster for turn in model.diarize(demo_directory / "John.opus")} == {1}


@settings(max_examples=12)
@given(speakers=st.integers(1, 6), start=st.floats(0, 31), seconds=st.floats(0, 31))
def test_diarize_gives_ordered_turns_and_requested_clusters(
    enrolled_model, conversation, speakers, start, seconds
):
    samples = conversation[round(start * 16000) :][: round(seconds * 16000)]
    turns = enrolled_model.diarize(samples, rate=16000, speakers=speakers)
    times = [0, *(time for turn in turns for time in (turn.start, turn.end)), len(samples) / 16000]
    assert all(earlier <= later for earlier, later in pairwise(times))
    assert all(turn.start < turn.end for turn in turns)
    clusters = sorted({turn.cluster for turn in turns})
    assert clusters == list(range(1, len(clusters) + 1))
    assert len(clusters) == speakers if len(samples) > 15 * 16000 else len(clusters) <= speakers


@pytest.mark.parametrize("speakers", [0, -1, 2.5, 101, float("nan")])
def test_diarize_rejects_invalid_speaker_count(conversation, speakers):
    with pytest.raises(WhovoxError, match="expected a whole number"):
        Model("compact").diarize(conversation, rate=16000, speakers=speakers)


@pytest.mark.parametrize("speakers", [None, 2, 3, 5])
def test_diarize_links_chunks(model, padded_conversation, reference_turns, monkeypatch, speakers):
    monkeypatch.setattr(clustering, "MAX_CHUNK_STEPS", 170)
    progress = []
    turns = Model(model.base).diarize(
        np.tile(padded_conversation, 3),
        rate=16000,
        speakers=speakers,
        on_progress=lambda *arguments: progress.append(arguments),
    )
    assert len({turn.cluster for turn in turns}) == (speakers or 3)
    if speakers in (None, 3):
        repeated_turns = [
            (start + offset, end + offset, name)
            for offset in (0, 36, 72)
            for start, end, name in reference_turns
        ]
        assert collect_by_reference_turn(turns, repeated_turns, "cluster") == [1, 2, 3, 2, 1, 3] * 3
    for stage in ("reading", "clustering"):
        fractions = [fraction for name, fraction in progress if name == stage]
        assert (len(fractions) > 1, fractions[-1]) == (True, 1)
        assert fractions == sorted(fractions)


@pytest.mark.parametrize(("can_add", "expected"), [(True, [0, 1, 0]), (False, [0, 0, 0])])
def test_relabel_turns_moves_enrolled_speaker_out_of_unknown_cluster(
    model, turn_clips, demo_directory, can_add, expected
):
    model.forget("Linda")
    model.forget("Cori")
    guest = np.tile(read_audio(demo_directory / "Cori.opus"), 2)
    frames, clip_indices = extract_frames(model.base, guest, turn_clips["John"][0], guest)
    ranges = list(pairwise(np.searchsorted(clip_indices, range(4))))
    scorer, labels = model.enrolled_set.create_scorer(), np.zeros(len(frames), int)
    labels = naming.relabel_turns(scorer, frames, labels, ranges, can_add=can_add)
    assert labels.tolist() == np.take(expected, clip_indices).tolist()


def test_name_clusters_shares_name_only_among_similar_clusters(model, turn_clips):
    model.forget("Linda")
    model.forget("Cori")
    frames, clip_indices = extract_frames(model.base, *turn_clips["John"], turn_clips["Cori"][0])
    groups = [np.flatnonzero(clip_indices == index) for index in range(3)]
    results = naming.name_clusters(model.enrolled_set.create_scorer(-100), frames, groups)
    assert [result.reason for result in results] == [None, None, "ambiguous"]


def test_timeline_detects_speaker_change_without_pause(model, turn_clips, request):
    if model.base.backend == "vq":
        reason = "the change comes 0.5 s late, which leaves Cori's only turn below the threshold"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    names = ["John", "Cori", "Linda", "John"]
    clips = [turn_clips[name][-1][1600:-1600] for name in names]
    turns = model.timeline(np.concatenate(clips), rate=16000)
    assert [turn.speaker for turn in turns] == names
    expected_ends = np.cumsum([len(clip) / 16000 for clip in clips])
    assert [turn.end for turn in turns] == pytest.approx(expected_ends, abs=0.6)


def test_timeline_omits_pause_and_rejects_impostor(model, turn_clips):
    model.forget("Cori")
    pause = np.zeros(48000, np.int16)
    turns = model.timeline(
        np.concatenate([turn_clips["John"][0], pause, turn_clips["Cori"][0]]), rate=16000
    )
    assert [turn.speaker for turn in turns] == ["John", None]
    assert turns[1].start - turns[0].end == pytest.approx(3, abs=0.6)
    assert model.timeline(pause, rate=16000) == []
