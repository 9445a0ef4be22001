"""Corpora as CSV files."""

import pytest

from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError


def test_manifest_accepts_windows_paths(write_files):
    root = write_files({"calls/1.wav": "", "c.csv": "calls\\1.wav,ada"})
    assert read_corpus(root / "c.csv") == [Recording(root / "calls/1.wav", "ada")]


def test_manifest_normalises_unicode_speaker_names(write_files):
    root = write_files({"1.wav": "", "2.wav": "", "c.csv": "1.wav,Zoe\u0308\n2.wav,Zo\xeb\n"})
    assert {recording.speaker for recording in read_corpus(root / "c.csv")} == {"Zo\xeb"}


@pytest.mark.parametrize(
    "text",
    [
        'path,speaker,session\n1.wav,"Ng, A",007\n2.wav,Bo,\n',
        '1.wav,"Ng, A",007\n2.wav,Bo',
        "\ufeffPath;Speaker;Session\r\n1.wav;Ng, A;007\r\n;;\r\n2.wav;Bo;\r\n",
        "Our speakers\r\rsession\tnote\tSPEAKER\tpath\r007\tx\tNg, A\t1.wav\r\t\tBo\t2.wav\r",
        'sep=,\n path , speaker, session\n1.wav, "Ng, A", 007\npath,speaker,session\n2.wav,Bo,,\n',
    ],
)
def test_manifest_accepts_common_dialects(write_files, text):
    root = write_files({"1.wav": "", "2.wav": "", "c.csv": text})
    expected = [Recording(root / "1.wav", "Ng, A", "007"), Recording(root / "2.wav", "Bo")]
    assert read_corpus(root / "c.csv") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,who\n1.wav,a", "needs a header"),
        ("path,speaker\n", "has no recordings"),
        ("path,speaker\n1.wav,Ng, A", "line 2: too many cells"),
        ("path,speaker\n1.wav,", "line 2: .*name.* empty"),
        ('path,speaker,session\n1.wav,a,"mon\n2.wav,b,tue', "line 3: .* close its quote"),
        ("path,speaker\n,a", "line 2: the path is empty"),
        ("path,speaker\n1.wav,a\n1.wav,b", "line 3: .* twice"),
        ("path,speaker\n1.wav,a\nmissing.wav,b", "missing.wav, but there is no such file"),
    ],
)
def test_manifest_error_names_cause(write_files, text, message):
    with pytest.raises(CorpusError, match=message):
        read_corpus(write_files({"1.wav": "", "c.csv": text}) / "c.csv")
