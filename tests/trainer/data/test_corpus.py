"""Corpora as directory trees, and the checks that all corpus formats share."""

import pytest

from whovox_trainer.data.corpus import read_corpus
from whovox_trainer.errors import CorpusError


def list_corpus(source, **options):
    return [
        (recording.path.name, recording.speaker, recording.session)
        for recording in read_corpus(source, **options)
    ]


def test_read_corpus_maps_directories_to_speakers_and_sessions(write_files):
    root = write_files(dict.fromkeys(["bo/1.WAV", "ada/tue/x/3.flac", "ada/mon/2.opus"], ""))
    expected = [("2.opus", "ada", "mon"), ("3.flac", "ada", "tue"), ("1.WAV", "bo", "")]
    assert list_corpus(root) == expected


def test_read_corpus_skips_unrelated_files_and_link_cycles(write_files):
    skipped = [".DS_Store", "a/._1.wav", "a/1.txt", "a/.old/2.wav", "__MACOSX/a/1.wav", "top.wav"]
    root = write_files(dict.fromkeys([*skipped, "a/1.wav"], ""))
    (root / "a/cycle").symlink_to(root / "a")
    (root / "empty").mkdir()
    assert list_corpus(root) == [("1.wav", "a", "")]


def test_read_corpus_lists_linked_sessions_once(write_files):
    root = write_files(dict.fromkeys(["c/ada/mon/1.wav", "c/bo/2.wav", "external/3.wav"], ""))
    for name, target in {"latest": "mon", "all": "..", "tue": "../../external"}.items():
        (root / "c/ada" / name).symlink_to(target)
    expected = [("1.wav", "ada", "mon"), ("3.wav", "ada", "tue"), ("2.wav", "bo", "")]
    assert list_corpus(root / "c") == expected


def test_read_corpus_keeps_linked_speaker_separate_from_others(write_files):
    root = write_files(dict.fromkeys(["external/ada/1.wav", "corpora/c/bo/2.wav"], ""))
    corpus = root / "corpora/c"
    (corpus / "ada").symlink_to(root / "external/ada")
    for name, target in {"0.wav": "1.wav", "parent": corpus, "sibling": corpus / "bo"}.items():
        (corpus / "ada" / name).symlink_to(target)
    assert list_corpus(corpus) == [("1.wav", "ada", ""), ("2.wav", "bo", "")]


def test_read_corpus_rejects_broken_link(write_files):
    root = write_files({"a/1.wav": ""})
    (root / "a/2.wav").symlink_to("missing.wav")
    with pytest.raises(CorpusError, match=r"2\.wav is a broken symbolic link"):
        read_corpus(root)


def test_read_corpus_rejects_single_audio_file(write_files):
    with pytest.raises(CorpusError, match=r"1\.wav is one recording"):
        read_corpus(write_files({"1.wav": ""}) / "1.wav")


def test_read_corpus_allows_missing_files_unless_all_are_missing(write_files):
    root = write_files({"1.wav": "", "c.csv": "path,speaker\n1.wav,a\nmissing.wav,b"})
    assert list_corpus(root / "c.csv", missing_ok=True)[1] == ("missing.wav", "b", "")
    (root / "1.wav").unlink()
    with pytest.raises(CorpusError, match="and 1 more"):
        read_corpus(root / "c.csv", missing_ok=True)
