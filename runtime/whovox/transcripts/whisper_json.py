"""The JSON of Whisper's implementations. Each segment and word gets `speaker` and `cluster`.

| Source | List | Times |
|---|---|---|
| openai-whisper, faster-whisper, WhisperX, OpenAI's API | `segments`, `words` | `start`, `end` |
| Hugging Face Transformers | `chunks` | `timestamp` |
| whisper.cpp | `transcription` | `offsets`, in milliseconds |
"""

import json
import math
from collections.abc import Iterator
from typing import Any

from whovox.errors import TranscriptError
from whovox.results import Turn
from whovox.transcripts.alignment import TurnIndex, Word

type Entry = dict[str, Any]

_LIST_KEYS = ("segments", "chunks", "transcription", "words", "word_segments")


class WhisperTranscript:
    """A JSON object with lists of timed entries, or one such list."""

    def __init__(self, data: bytes) -> None:
        try:
            self._document = json.loads(data)
        except UnicodeDecodeError:
            raise
        except (ValueError, RecursionError) as error:
            raise TranscriptError(f"it is not valid JSON ({error}); export it again") from error
        if not (lists := _find_lists(self._document)):
            raise TranscriptError(
                "it has no list of segments, chunks or words with times; "
                "transcribe with timestamps, as in response_format=verbose_json"
            )
        for key, entries in lists.items():
            for number, entry in enumerate(entries, 1):
                if not _is_valid(entry, needs_times=key != "word_segments"):
                    raise TranscriptError(
                        f"entry {number} of {key} has no valid start and end in seconds; "
                        "transcribe with timestamps, or correct it"
                    )

    def format_with_speakers(self, turn_index: TurnIndex) -> str:
        """Return the JSON text, in which a segment with word times is split at each change."""
        lists = {
            key: _label_entries(entries, turn_index)
            for key, entries in _find_lists(self._document).items()
        }
        document = self._document | lists if isinstance(self._document, dict) else lists["segments"]
        text = json.dumps(document, ensure_ascii=False, indent=2) + "\n"
        return text.encode(errors="backslashreplace").decode()  # JSON can escape a lone surrogate.


def _find_lists(document: Any) -> dict[str, list[Entry]]:
    fields = document if isinstance(document, dict) else {"segments": document}
    return {key: fields[key] for key in _LIST_KEYS if isinstance(fields.get(key), list)}


def _get_times(entry: Entry) -> tuple[float | None, float | None]:
    """Return the seconds that `entry` states. Transformers omits the end of a cut-off entry."""
    match entry:
        case {"start": int() | float() as start, "end": int() | float() as end}:
            return start, end
        case {"timestamp": [int() | float() as start, int() | float() | None as stated_end]}:
            return start, start + 1 if stated_end is None else stated_end
        case {"offsets": {"from": int() | float() as start, "to": int() | float() as end}}:
            return start / 1000, end / 1000
    return None, None


def _is_valid(entry: object, *, needs_times: bool) -> bool:
    """WhisperX gives no times for a word that it cannot align, such as a number."""
    if not isinstance(entry, dict) or not isinstance(words := entry.get("words") or [], list):
        return False
    try:
        are_times_valid = all(
            not needs_times if time is None else math.isfinite(1000 * time)
            for time in _get_times(entry)
        )
    except OverflowError:
        return False
    return are_times_valid and all(_is_valid(word, needs_times=False) for word in words)


def _label_entries(entries: list[Entry], turn_index: TurnIndex) -> list[Entry]:
    if entries and all(len(_get_text(entry).split()) == 1 for entry in entries):
        words = [Word(_get_text(entry), *_get_times(entry)) for entry in entries]
        if not any(entry.get("words") for entry in entries):  # The entries are the words.
            runs = turn_index.split_cue(words[0].start or 0, words[-1].end or 0, words)
            return [entry | _make_fields(turn) for run, turn in runs for entry in entries[run]]
    parts = [part for entry in entries for part in _label_segment(entry, turn_index)]
    if len(parts) > len(entries) and isinstance(first_id := entries[0].get("id"), int):
        return [part | {"id": part_id} for part_id, part in enumerate(parts, first_id)]
    return parts


def _label_segment(segment: Entry, turn_index: TurnIndex) -> Iterator[Entry]:
    start, end = _get_times(segment)
    if start is None or end is None:
        yield segment | _make_fields(None)
        return
    entries = segment.get("words") or []
    words = [Word(_get_text(entry), *_get_times(entry)) for entry in entries]
    runs, text = turn_index.split_cue(start, end, words), _get_text(segment)
    offsets = _find_word_offsets(text, words)
    for run, turn in runs:
        part, fields = dict(segment), _make_fields(turn)
        if entries:
            part["words"] = [entry | fields for entry in entries[run]]
        if len(runs) > 1:
            times = [time for word in words[run] for time in word[1:] if time is not None]
            part["start"] = min(times, default=start) if run.start else start
            part["end"] = max(times, default=end) if run.stop < len(words) else end
            part["text"] = text[offsets[run.start] : offsets[run.stop]]
            part.pop("tokens", None)  # They cannot be divided without the tokeniser.
        yield part | fields


def _find_word_offsets(text: str, words: list[Word]) -> list[int]:
    """Return where `text` divides before each of `words`, and its length, so none of it is lost."""
    offsets, position = [], 0
    for word in words:
        offsets.append(position)
        if (index := text.find(word.text.strip(), position)) >= 0:
            position = index + len(word.text.strip())
    return [*offsets, len(text)]


def _get_text(entry: Entry) -> str:
    return str(entry.get("word", entry.get("text", "")))


def _make_fields(turn: Turn | None) -> Entry:
    return {"speaker": turn and turn.speaker, "cluster": turn and turn.cluster}
