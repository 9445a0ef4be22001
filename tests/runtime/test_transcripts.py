"""Speakers in Whisper's JSON, SRT and WebVTT."""

import io
import json

import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from whovox import Turn
from whovox.errors import TranscriptError
from whovox.transcripts import LABELLED_TRANSCRIPT, read_transcript
from whovox.transcripts.alignment import TurnIndex, Word
from whovox.transcripts.whisper_json import WhisperTranscript

TURNS = [Turn(0, 2, "Ada", cluster=1), Turn(2.4, 5, None, cluster=2), Turn(9, 11, "Ada", cluster=1)]
SRT = (
    "1\n00:00:00,100 --> 00:00:02,600\n<i>Zoë</i> & I\nsaid 1 < 2\n\n"
    "2\n00:00:02,600 --> 00:00:05,000\nFrom 10:30:00,000\n\n"
    "3\n00:00:20,000 --> 00:00:21,000\n42\n"
)
LABELLED_SRT = (
    SRT.replace("<i>", "Ada: <i>")
    .replace("From", "(speaker 2): From")
    .replace("42", "(unknown): 42")
)


@pytest.fixture
def label_transcript(tmp_path):
    def label_transcript(extension, content, turns=TURNS):
        path = tmp_path / f"transcript.{extension}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        text = read_transcript(path).format_with_speakers(TurnIndex(turns))
        assert LABELLED_TRANSCRIPT.matches(io.BytesIO(text.encode()))
        assert not LABELLED_TRANSCRIPT.matches(io.BytesIO(path.read_bytes()))
        return text

    return label_transcript


def make_words(*rows):
    return [{"word": text, "start": start, "end": end} for text, start, end in rows]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_srt_gets_prefixes_in_any_saved_form(label_transcript, encoding, newline):
    assert label_transcript("SRT", SRT.replace("\n", newline).encode(encoding)) == LABELLED_SRT


def test_vtt_keeps_structure_and_splits_at_word_times(label_transcript):
    document = webvtt.from_string(
        label_transcript(
            "vtt",
            "WEBVTT Title\n\nNOTE kept\n\nintro\n00:00.000 --> 00:05.000 align:left\n"
            "<v Old>Hello<00:01.000><c> there.</c><00:02.500><c> Hi</c><00:03.500> Ada.</v>\n\n"
            "00:09.000 --> 00:10.000\nA &amp; B\n",
        )
    )
    assert [(cue.start, cue.end, cue.voices, cue.text.strip()) for cue in document] == [
        ("00:00:00.000", "00:00:02.500", ["Ada"], "Hello there."),
        ("00:00:02.500", "00:00:05.000", ["(speaker 2)"], "Hi Ada."),
        ("00:00:09.000", "00:00:10.000", ["Ada"], "A & B"),
    ]
    assert [cue.identifier for cue in document] == ["intro", None, None]
    assert [cue.settings.align for cue in document] == ["left", "left", None]
    assert (document.header_text, "NOTE kept" in document.content) == ("Title", True)


def test_names_stay_text(label_transcript):
    turns = [Turn(0, 30, name := "<b>A&amp;{\\an8}\n\n1 --> 2", cluster=1)]
    cues = webvtt.from_string(
        label_transcript("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nHi", turns)
    )
    assert [(cue.voice, cue.text) for cue in cues] == [(name.replace("\n", "\\n"), "Hi")]
    text = label_transcript("srt", "1\n00:00:01,000 --> 00:00:02,000\nHi", turns)
    [_, _, line] = text.splitlines()
    assert not set("<>{}\\") & set(line)
    text = label_transcript("json", '[{"start": 1, "end": 2, "text": "Hi"}]', turns)
    assert json.loads(text)[0]["speaker"] == name


def test_json_segment_splits_at_change_and_keeps_other_fields(label_transcript):
    words = make_words((" Hello", 0.2, 1), (" there.", 1, 2.9), (" Hi", 2.5, 3), (" Ada.", 3, 4))
    words.insert(3, {"word": " 007"})
    segments = [
        {"id": 0, "start": 0, "end": 5, "text": " Hello there. Hi 007 Ada.", "words": words},
        {"id": 1, "start": 9, "end": 10, "text": " Bye now.", "tokens": [7]},
    ]
    document = json.loads(
        label_transcript("json", json.dumps({"language": "en", "segments": segments}))
    )
    keys = "id", "start", "end", "text", "speaker", "cluster"
    assert [tuple(map(segment.get, keys)) for segment in document["segments"]] == [
        (0, 0, 2.9, " Hello there.", "Ada", 1),
        (1, 2.5, 5, " Hi 007 Ada.", None, 2),
        (2, 9, 10, " Bye now.", "Ada", 1),
    ]
    assert [word["cluster"] for word in document["segments"][1]["words"]] == [2, 2, 2]
    assert (document["language"], document["segments"][2]["tokens"]) == ("en", [7])


@pytest.mark.parametrize(
    ("key", "entries"),
    [
        ("chunks", [{"timestamp": [0, 2], "text": "a b"}, {"timestamp": [3, None], "text": "c"}]),
        ("chunks", [{"timestamp": [0, 2], "text": "a."}, {"timestamp": [3, 4], "text": "c"}]),
        ("transcription", [{"offsets": {"from": start, "to": start + 900}} for start in (0, 3000)]),
        ("words", make_words(("a", 0, 2), ("c", 3, 4))),
    ],
)
def test_json_of_other_implementations_gets_speakers(label_transcript, key, entries):
    document = json.loads(label_transcript("json", json.dumps({key: entries}).encode("utf-16")))
    assert document[key] == [
        entries[0] | {"speaker": "Ada", "cluster": 1},
        entries[1] | {"speaker": None, "cluster": 2},
    ]


@pytest.mark.parametrize(
    "rows",
    [
        [("One", 0, 1), ("two.", 1, 1.8), ("Three", 1.8, 2.1), ("four", 2.6, 4)],
        [("One", 0, 2), ("two.", 2.3, 2.8), ("Three", 2.8, 3), ("four", 3, 4)],
    ],
)
def test_split_cue_moves_change_to_sentence_end(rows):
    runs = TurnIndex(TURNS).split_cue(0, 4, [Word(*row) for row in rows])
    assert [(run.words, run.turn.cluster) for run in runs] == [(slice(0, 2), 1), (slice(2, 4), 2)]


@given(st.lists(st.tuples(st.text("ab. 語", max_size=3), st.floats(0, 15), st.floats(0, 15))))
def test_json_split_loses_no_text(rows):
    text = "".join(row[0] for row in rows)
    segment = {"start": 0, "end": 15, "text": text, "words": make_words(*rows)}
    transcript = WhisperTranscript(json.dumps([segment]).encode())
    parts = json.loads(transcript.format_with_speakers(TurnIndex(TURNS)))
    assert "".join(part["text"] for part in parts) == text
    assert [word["word"] for part in parts for word in part["words"]] == [row[0] for row in rows]


@pytest.mark.parametrize(
    ("extension", "content", "message"),
    [
        ("txt", "Hello", "extension"),
        ("srt", "", "empty"),
        ("srt", SRT.encode("cp1252"), "line 3 is not UTF-8"),
        ("srt", SRT.replace("00:00:05,000", "soon"), "line 6"),
        ("vtt", SRT, "WEBVTT"),
        ("vtt", "WEBVTT\n\n00:01.000 --> 00:02.000\nA\n\nstray text\n", "line 6"),
        ("json", '{"segments": [', "not valid JSON"),
        ("json", '{"text": "Hello"}', "no list"),
        ("json", '[{"start": 0, "end": 1}, {"start": "1", "end": 2}]', "entry 2"),
        ("json", '[{"start": 0, "end": NaN}]', "entry 1"),
    ],
)
def test_read_transcript_names_the_fault(label_transcript, extension, content, message):
    with pytest.raises(TranscriptError, match=rf"transcript\.{extension}: .*{message}"):
        label_transcript(extension, content)
