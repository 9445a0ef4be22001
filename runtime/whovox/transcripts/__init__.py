"""Adds the speakers of a diarisation to a transcript: Whisper's JSON, SRT or WebVTT."""

import re
from pathlib import Path
from typing import BinaryIO

from whovox.errors import TranscriptError
from whovox.storage.output_file import OutputKind
from whovox.transcripts.subtitles import Subtitles
from whovox.transcripts.whisper_json import WhisperTranscript

type Transcript = Subtitles | WhisperTranscript

MAX_TRANSCRIPT_BYTES = 1 << 27  # Ten hours with word times and tokens take about 30 MB.

_FORMATS_BY_SUFFIX = {".json": "json", ".srt": "srt", ".vtt": "vtt", ".webvtt": "vtt"}
_UNLABELLED_CUE = re.compile(rb"^[\d:.,]+ --> [\d:.,]+.*\n(?!<v |.*: )", re.MULTILINE)


def get_transcript_format(path: Path) -> str | None:
    """Return "json", "srt" or "vtt" by the extension of `path`, or None."""
    return _FORMATS_BY_SUFFIX.get(path.suffix.lower())


def read_transcript(path: Path) -> Transcript:
    """Return the validated transcript in `path`, or raise TranscriptError."""
    try:
        if (transcript_format := get_transcript_format(path)) is None:
            raise TranscriptError("its extension is not .json, .srt or .vtt; rename or convert it")
        with path.open("rb") as file:
            data = file.read(MAX_TRANSCRIPT_BYTES + 1)
        if not 0 < len(data) <= MAX_TRANSCRIPT_BYTES:
            size = f"larger than {MAX_TRANSCRIPT_BYTES >> 20} MB" if data else "empty"
            raise TranscriptError(f"the file is {size}; check that it is the transcript")
        if transcript_format == "json":
            return WhisperTranscript(data)
        return Subtitles(data, transcript_format)
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise TranscriptError(
            f"{path}: line {line_number} is not {error.encoding.upper()} text; save it as UTF-8"
        ) from error
    except TranscriptError as error:
        raise TranscriptError(f"{path}: {error}") from error


def _has_speaker_labels(file: BinaryIO) -> bool:
    data = file.read(MAX_TRANSCRIPT_BYTES)
    if data.startswith((b"{", b"[")):
        return bool(re.search(rb'"speaker": .*,\n *"cluster": ', data))
    has_cues = re.match(rb"WEBVTT|1\n[\d:,]+ --> ", data) and b" --> " in data
    return bool(has_cues) and not _UNLABELLED_CUE.search(data)


LABELLED_TRANSCRIPT = OutputKind("a transcript with speakers", _has_speaker_labels)
