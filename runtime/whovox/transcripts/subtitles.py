"""SRT and WebVTT. A cue gets a `Name: ` prefix in SRT, and a voice span in WebVTT."""

import copy
import re
from collections.abc import Iterator
from io import BytesIO

import webvtt

from whovox.errors import TranscriptError
from whovox.results import Turn
from whovox.speaker_names import format_turn_speaker
from whovox.transcripts.alignment import TurnIndex, Word

_WORD_TIME_TAG = re.compile(r"<((?:\d{1,9}:)?[0-5]\d:[0-5]\d\.\d{3})>")
_VOICE_TAG = re.compile(r"</?v(?:[.\s][^<>]*)?>")
# SRT has no escapes, so a name's markup characters become their full-width forms.
_SRT_REPLACEMENTS = {ord(char): ord(char) + 0xFEE0 for char in "<>{}\\"}


class Subtitles:
    """A subtitle file, whose `subtitle_format` is "srt" or "vtt"."""

    def __init__(self, data: bytes, subtitle_format: str) -> None:
        self._format = subtitle_format
        remedy = "correct it, or export the subtitles again"
        try:
            self._document = webvtt.from_buffer(BytesIO(data), format=subtitle_format)
        except webvtt.MalformedFileError as error:
            expected = "WEBVTT" if subtitle_format == "vtt" else "a cue's number and its times"
            raise TranscriptError(f"it does not start with {expected}; {remedy}") from error
        except webvtt.WebVTTError as error:
            raise TranscriptError(f"{error}; {remedy}") from error
        for issue in self._document.parse_issues:
            if not issue.message.startswith("Cue without text"):  # Skipping it loses nothing.
                text = " ".join(issue.lines)[:60]
                raise TranscriptError(f"line {issue.line} starts no valid cue: {text!r}; {remedy}")

    def format_with_speakers(self, turn_index: TurnIndex) -> str:
        """Return the text of the file, with a speaker in each cue."""
        document = copy.copy(self._document)
        document.captions = [
            part for cue in document.captions for part in self._label_cue(cue, turn_index)
        ]
        return document.to_string(self._format, keep_formatting=True)

    def _label_cue(self, cue: webvtt.Caption, turn_index: TurnIndex) -> Iterator[webvtt.Caption]:
        start, end = cue.start_in_milliseconds / 1000, cue.end_in_milliseconds / 1000
        text = _VOICE_TAG.sub("", cue.raw_text)
        tags = list(_WORD_TIME_TAG.finditer(text))
        tag_times = (webvtt.Timestamp.from_string(tag[1]).in_milliseconds() / 1000 for tag in tags)
        times, offsets = [start, *tag_times, end], [0, *(tag.start() for tag in tags), len(text)]
        # Each word starts with its tag. A tag without text, or out of order, belongs to the last.
        indices = [0]
        for index in range(1, len(tags) + 1):
            has_text_before = _strip_tags(text[offsets[indices[-1]] : offsets[index]])
            has_text_after = _strip_tags(text[offsets[index] : offsets[index + 1]])
            if has_text_before and has_text_after and times[indices[-1]] < times[index] < end:
                indices.append(index)
        times = [*(times[index] for index in indices), end]
        offsets = [*(offsets[index] for index in indices), len(text)]
        words = [
            Word(_strip_tags(text[offsets[index] : offsets[index + 1]]), *times[index : index + 2])
            for index in range(len(indices))
        ]
        for run, turn in turn_index.split_cue(start, end, words if len(words) > 1 else ()):
            part, first, stop = cue.copy(), run.start, run.stop or 1
            part.start, part.end = times[first], times[stop]
            part_text = text[offsets[first] : offsets[stop]]
            if first:
                part.identifier, part.comments = None, []
                part_text = _WORD_TIME_TAG.sub("", part_text, count=1)
            if part_text := part_text.strip():
                part.raw_text = self._format_label(turn) + part_text
            yield part

    def _format_label(self, turn: Turn | None) -> str:
        label = format_turn_speaker(turn)
        if self._format == "srt":
            return f"{webvtt.escape(label.translate(_SRT_REPLACEMENTS))}: "
        return f"<v {webvtt.escape(label)}>"


def _strip_tags(text: str) -> str:
    return re.sub(r"<[^<>]*>", "", text).strip()
