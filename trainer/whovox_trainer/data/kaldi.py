"""Reads a Kaldi data directory: `wav.scp`, `utt2spk` and, if it exists, `segments`."""

import math
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from whovox.audio import SAMPLE_RATE
from whovox.audio.conversion import Gap
from whovox.audio.decoding import decode_file
from whovox.errors import AudioError, SpeakerError
from whovox.speaker_names import normalise_name
from whovox_trainer.data.kaldi_pipes import AudioSource, parse_pipe
from whovox_trainer.data.recording import Recording, Span
from whovox_trainer.errors import CorpusError

_ARCHIVE_ENTRY = re.compile(r".+:\d+(\[.*])?|(ark|scp)(,\w+)*:.+")


def is_kaldi_directory(directory: Path) -> bool:
    """Return whether `directory` has a `wav.scp`."""
    return (directory / "wav.scp").is_file()


def read_kaldi_directory(directory: Path) -> dict[str, Recording]:
    """Return the utterances of `utt2spk` by ID. The segments of one file form a session."""
    sources = {
        recording_id: _parse_source(directory, *entry)
        for recording_id, entry in _read_table(directory / "wav.scp").items()
    }
    if (directory / "segments").exists():
        table_name = "segments"
        segments = {
            utterance_id: _parse_segment(sources, *entry)
            for utterance_id, entry in _read_table(directory / table_name).items()
        }
    else:
        table_name = "wav.scp"
        segments = {
            recording_id: (recording_id, Span(channel=source.channel))
            for recording_id, source in sources.items()
        }
    # With one file per utterance, the files do not indicate sessions.
    has_sessions = len({recording_id for recording_id, _ in segments.values()}) < len(segments)
    utterances = {}
    for utterance_id, (location, speaker) in _read_table(directory / "utt2spk").items():
        if utterance_id not in segments:
            raise CorpusError(
                f"{location}: {utterance_id!r} is not in {table_name}; add it, or remove this line"
            )
        recording_id, span = segments[utterance_id]
        try:
            speaker = normalise_name(speaker)
        except SpeakerError as error:
            raise CorpusError(f"{location}: {error}") from error
        session = recording_id if has_sessions else ""
        utterances[utterance_id] = Recording(sources[recording_id].path, speaker, session, span)
    return utterances


def read_list_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Yield "PATH, line N" and the text of each line of `path`, except blanks and comments."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for line_number, line in enumerate(file, 1):
                if (text := line.strip()) and not text.startswith("# "):
                    yield f"{path}, line {line_number}", text
    except UnicodeDecodeError as error:
        raise CorpusError(f"{path} is not text in UTF-8; save it in that encoding") from error
    except OSError as error:
        raise CorpusError(f"{path} cannot be read: {error.strerror}") from error


def _read_table(path: Path) -> dict[str, tuple[str, str]]:
    """Map the first word of each line of `path` to the line's location and its remaining text."""
    entries: dict[str, tuple[str, str]] = {}
    for location, text in read_list_lines(path):
        key, *values = text.split(maxsplit=1)
        if not values:
            raise CorpusError(f"{location}: {key!r} has no value; complete or remove the line")
        if entries.setdefault(key, (location, values[0]))[1] != values[0]:
            raise CorpusError(
                f"{location}: {key!r} is listed twice, with different values; remove one line"
            )
    return entries


def _parse_source(directory: Path, location: str, entry: str) -> AudioSource:
    """Return the audio file of a `wav.scp` entry. `location` is the prefix of error messages."""
    is_pipe = entry.endswith("|") or entry.startswith("|") or entry == "-"
    try:
        source = parse_pipe(entry) if is_pipe else AudioSource(Path(entry))
    except CorpusError as error:
        raise CorpusError(
            f"{location}: {error}; whovox never runs commands from a corpus, so write this pipe's "
            "output to an audio file and list that"
        ) from error
    # Kaldi resolves paths against its working directory: the recipe, two levels above data/NAME.
    candidates = [root / source.path for root in (directory, Path(), directory / ".." / "..")]
    path = next(filter(Path.is_file, candidates), None)
    if path is None and _ARCHIVE_ENTRY.fullmatch(entry):
        raise CorpusError(
            f"{location}: {entry} is in a Kaldi archive, which is unsupported; extract the audio "
            "files with Kaldi's wav-copy and list those"
        )
    if path and source.sample_rate and source.sample_rate < SAMPLE_RATE:
        _check_bandwidth(location, path, source.sample_rate)
    return source._replace(path=path or candidates[0])


def _check_bandwidth(location: str, path: Path, sample_rate: float) -> None:
    """Reject a pipe that downsamples `path` to `sample_rate`, removing a band that whovox uses."""
    with suppress(AudioError, StopIteration):  # An unreadable file is reported when it is read.
        file_rate = next(block[0] for block in decode_file(path) if not isinstance(block, Gap))
        if file_rate > sample_rate:
            raise CorpusError(
                f"{location}: the pipe downsamples {path} from {file_rate} Hz to {sample_rate:g} "
                "Hz, which is unsupported; list the original file, or a downsampled copy"
            )


def _parse_segment(sources: dict[str, AudioSource], location: str, entry: str) -> tuple[str, Span]:
    """Return the recording ID and the span of a `segments` entry."""
    try:
        recording_id, start_field, end_field, *channel_fields = entry.split()
        start, end = float(start_field), float(end_field)
        channel_index = int(" ".join(channel_fields)) if channel_fields else None
    except ValueError as error:
        raise CorpusError(
            f"{location}: a segment is an utterance, a recording, a start, an end and optionally "
            "a channel counted from 0, as in `ada-1 meeting 0.5 3.25`"
        ) from error
    if recording_id not in sources:
        raise CorpusError(
            f"{location}: {recording_id!r} is not in wav.scp; add it, or remove this line"
        )
    if not 0 <= start < math.inf or not (start < end < math.inf or end == -1):
        raise CorpusError(
            f"{location}: {start_field} to {end_field} is not a valid time range; give seconds, "
            "with -1 for the end of the file"
        )
    source = sources[recording_id]
    if channel_index is not None:
        try:
            source = source.select_channel(channel_index + 1)
        except ValueError as error:
            raise CorpusError(
                f"{location}: {recording_id!r} has no channel {channel_index}; segments counts "
                "the channels that wav.scp outputs from 0"
            ) from error
    return recording_id, Span(start, None if end == -1 else end, source.channel)
