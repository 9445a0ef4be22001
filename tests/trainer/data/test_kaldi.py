"""Kaldi data directories, including their piped entries and channels."""

import numpy as np
import pytest
import soundfile

from whovox import AudioError, Base, Enrolment
from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import Recording, Span
from whovox_trainer.errors import CorpusError

KALDI_FILES = {
    "1.wav": "",
    "2.wav": "",
    "wav.scp": "mon 1.wav\ntue 2.wav\n",
    "segments": "a1 mon 0.5 2\nb1 mon 2 -1\na2 tue 0 1.25\n",
    "utt2spk": "a1 ada\na2 ada\nb1 bo\n",
}


@pytest.fixture
def stereo_directory(tmp_path, write_files, ramp):
    """A Kaldi directory without wav.scp. The channels of `a b.wav` are `ramp` and `-ramp`."""
    soundfile.write(tmp_path / "a b.wav", np.stack([ramp, -ramp], axis=1)[:32000], 16000)
    return write_files({"utt2spk": "call ada"})


def assert_samples_equal(recording, expected_samples):
    np.testing.assert_array_equal(np.concatenate([*recording.read_blocks()]), expected_samples)


def test_kaldi_paths_resolve_from_data_working_or_recipe_directory(write_files, monkeypatch):
    audio_files = ["recipe/data/dev/a b.wav", "working/2.wav", "recipe/audio/3.wav"]
    tables = {
        "recipe/data/dev/wav.scp": "u1 a b.wav\r\nu2\t2.wav\n\nu3 audio/3.wav",
        "recipe/data/dev/utt2spk": "u1 a\nu2 a\nu3 b",
    }
    root = write_files(dict.fromkeys(audio_files, "") | tables)
    monkeypatch.chdir(root / "working")
    assert [
        (recording.path.resolve(), recording.speaker, recording.session)
        for recording in read_corpus(root / "recipe/data/dev")
    ] == [(root / file, speaker, "") for file, speaker in zip(audio_files, "aab", strict=True)]


def test_kaldi_segments_become_spans_and_files_become_sessions(write_files):
    root = write_files(KALDI_FILES)
    assert read_corpus(root) == [
        Recording(root / "1.wav", "ada", "mon", Span(0.5, 2)),
        Recording(root / "2.wav", "ada", "tue", Span(0, 1.25)),
        Recording(root / "1.wav", "bo", "mon", Span(2, None)),
    ]


def test_kaldi_has_no_sessions_with_one_file_per_segment(write_files):
    tables = {"segments": "a1 mon 0 1\na2 tue 0 1", "utt2spk": "a1 ada\na2 ada"}
    recordings = read_corpus(write_files(KALDI_FILES | tables))
    assert {recording.session for recording in recordings} == {""}


@pytest.mark.parametrize(
    ("table_name", "text", "message"),
    [
        ("utt2spk", "a1 ada\nzz bo", "utt2spk, line 2: 'zz' is not in segments"),
        ("utt2spk", "a1 ada\na1 bo", "line 2: 'a1' is listed twice"),
        ("utt2spk", "a1", "line 1: 'a1' has no value"),
        ("segments", "a1 wed 0 1", "'wed' is not in wav.scp"),
        ("segments", "a1 mon 0,5 1", "line 1: a segment is"),
        ("segments", "a1 mon 0 1 A", "line 1: a segment is"),
        ("segments", "a1 mon 0 1 0 0", "line 1: a segment is"),
        ("segments", "a1 mon 0 1 -1", "line 1: 'mon' has no channel -1"),
        ("wav.scp", "mon wav.ark:12", "line 1: wav.ark:12 is in a Kaldi archive, .* unsupported"),
        ("segments", "a1 mon 2 1", "not a valid time range"),
        ("segments", "a1 mon 0 nan", "not a valid time range"),
        ("segments", "a1 mon 0 inf", "not a valid time range"),
    ],
)
def test_kaldi_error_names_line(write_files, table_name, text, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(write_files(KALDI_FILES | {table_name: text}))


def test_kaldi_pipe_is_never_executed(tmp_path, write_files):
    write_files(KALDI_FILES | {"wav.scp": f"mon 1.wav\ntue touch {tmp_path}/executed | \n"})
    with pytest.raises(CorpusError, match=r"wav.scp, line 2: this is a pipe"):
        read_corpus(tmp_path)
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("pipe", "expected_channel"),
    [
        ("flac -c -d -s FILE |", None),
        ("/usr/bin/flac -cds FILE|", None),
        ("cat FILE |", None),
        ("ffmpeg -v 8 -i FILE -f wav -acodec pcm_s16le -|", None),
        ("ffmpeg -nostdin -i FILE -ar 16000 -ab 16 -ac 1 -f wav pipe:1 2>/dev/null |", None),
        ("sox -t wav FILE -r16k -b 16 -e signed-integer -c 1 -t wav - |", None),
        ("sox FILE -c 1 -t wav - remix 2 rate -v 16000 |", 2),
        ("../tools/sph2pipe -f wav -p -c 1 FILE |", 1),
        ("sph2pipe -f wav -p -c 2 FILE | sox -t wav - -r 16000 -t wav - remix 1 |", 2),
    ],
)
def test_kaldi_pipe_gives_file_and_channel(
    stereo_directory, write_files, ramp, pipe, expected_channel
):
    write_files({"wav.scp": "call " + pipe.replace("FILE", "'a b.wav'")})
    [recording] = read_corpus(stereo_directory)
    assert (recording.path.name, recording.span) == ("a b.wav", (0, None, expected_channel))
    if expected_channel:
        assert_samples_equal(recording, ramp[:32000] * (1 if expected_channel == 1 else -1))


@pytest.mark.parametrize(
    ("pipe", "message"),
    [
        ("sox FILE -t wav - speed 0.9 |", "speed 0.9"),
        ("flac -cds FILE | sox -t wav - -t wav - trim 0 1 |", "trim 0 1"),
        ("sox --vol 0.5 FILE -t wav - |", "--vol"),
        ("sox -r 8000 FILE -t wav - |", "`-r`"),
        ("sox FILE FILE -t wav - |", "expected one input"),
        ("sox FILE -t wav - remix 1,2 |", "remix 1,2"),
        ("sox FILE -b 8 -t wav - |", "-b 8"),
        ("sox FILE -r 8k -t wav - | sox - -r 16k -t wav - |", "from 16000 Hz to 8000 Hz"),
        ("flac -cds --skip=100 FILE |", "--skip=100"),
        ("ffmpeg -ss 1 -i FILE -f wav - |", "-ss 1"),
        ("ffmpeg -i FILE -af atempo=2 -f wav - |", "-af"),
        ("sph2pipe -f wav -t 0:1 FILE |", "`-t`"),
        ("sph2pipe -c 1 FILE | sox - -t wav - remix 2 |", "no channel 2"),
        ("cat FILE | cat FILE |", "only the first command"),
        ("cat FILE; cat FILE |", "shell syntax ';'"),
        ("cat 'FILE |", "quoting"),
        ("-", "without a command"),
    ],
)
def test_kaldi_pipe_rejects_unreproduced_processing(stereo_directory, write_files, pipe, message):
    write_files({"wav.scp": "\ncall " + pipe.replace("FILE", "'a b.wav'")})
    with pytest.raises(CorpusError, match=f"wav.scp, line 2: .*{message}"):
        read_corpus(stereo_directory)


def test_kaldi_pipe_accepts_low_rate_that_file_already_has(write_files, ramp):
    root = write_files({"wav.scp": "call sox a.wav -r 8000 -t wav - |", "utt2spk": "call ada"})
    soundfile.write(root / "a.wav", ramp[:8000], 8000)
    assert read_corpus(root) == [Recording(root / "a.wav", "ada")]


def test_kaldi_segment_channel_is_zero_based(stereo_directory, write_files, ramp):
    write_files({"wav.scp": "call a b.wav", "utt2spk": "a ada\nb bo"})
    write_files({"segments": "a call 0 1 0\nb call 0 1 1"})
    ada, bo = read_corpus(stereo_directory)
    assert_samples_equal(ada, ramp[:16000])
    assert_samples_equal(bo, -ramp[:16000])
    assert ada.span != bo.span  # Cache keys and duplicate detection use the path and the span.
    with pytest.raises(AudioError, match=r"channel 1 was requested, .* bo on channel 2"):
        bo.add_to_enrolment(Enrolment(Base.load("compact")), channel=1)


def test_kaldi_segment_channel_indexes_pipe_output(stereo_directory, write_files, ramp):
    write_files({"wav.scp": "b sph2pipe -f wav -c 2 'a b.wav' |", "segments": "call b 0 1 0"})
    [recording] = read_corpus(stereo_directory)
    assert_samples_equal(recording, -ramp[:16000])
    write_files({"segments": "call b 0 1 1"})
    with pytest.raises(CorpusError, match="segments, line 1: 'b' has no channel 1"):
        read_corpus(stereo_directory)
