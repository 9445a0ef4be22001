"""Rich Transcription Time Marked (RTTM), the exchange format for diarisation results."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count, takewhile
from pathlib import Path, PurePath
from urllib.parse import quote, unquote

from whovox.escaping import escape_unprintable
from whovox.results import Turn

_UNKNOWN_SPEAKER = "<NA>"
# pyannote reads RTTM with pandas, which takes these fields for missing values.
_MISSING_VALUE = re.compile(r"#?N/?A|n/a|-?NaN|-?nan|NULL|null|None|-?1\.#(IND|QNAN)")


def assign_file_ids(files: Iterable[str]) -> dict[str, str]:
    """Map each of `files`, in order, to a distinct file ID. A repeated path is mapped once.

    The ID is the escaped stem, if no other file has that stem. Otherwise it also has the
    directories and the extension that differ, and a number if that is still not unique.
    """
    files_by_location: dict[tuple[str, str], str] = {}
    for file in files:
        path = PurePath(file)
        files_by_location.setdefault((os.path.realpath(path.parent), path.name), file)
    groups = defaultdict(list)
    for file in sorted(files_by_location.values()):
        groups[_encode_field(PurePath(file).stem)].append(file)

    file_ids = {group[0]: stem for stem, group in groups.items() if len(group) == 1}
    used_ids = set(file_ids.values())
    for group in (group for group in groups.values() if len(group) > 1):
        for file, qualified_stem in zip(group, _qualify_stems(group), strict=True):
            file_id, numbers = qualified_stem, count(2)
            while file_id in used_ids:
                file_id = f"{qualified_stem}_{next(numbers)}"
            used_ids.add(file_id)
            file_ids[file] = file_id
    return {file: file_ids[file] for file in files_by_location.values()}


def _qualify_stems(files: list[str]) -> Iterator[str]:
    """Yield each stem with the directories and the extension that distinguish it within `files`."""
    paths = [PurePath(os.path.normpath(Path(file).absolute())) for file in files]
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    common_depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    file_counts = Counter(path.parent for path in paths)
    for path in paths:
        extension = path.suffix[1:] if file_counts[path.parent] > 1 else ""
        components = (*path.parent.parts[common_depth:], path.stem, extension)
        yield _encode_field("_".join(filter(None, components)))


def format_turn(file_id: str, turn: Turn, *, with_cluster: bool = False) -> str:
    """Format `turn` for a `file_id` from `assign_file_ids`.

    An unknown speaker is `<NA>`, or `with_cluster` like `<speaker_2>`. No name starts with `<`.
    """
    if turn.speaker is not None:
        speaker = _encode_field(turn.speaker)
    else:
        speaker = f"<speaker_{turn.cluster}>" if with_cluster else _UNKNOWN_SPEAKER
    return (
        f"SPEAKER {file_id} 1 {turn.start:.2f} {turn.end - turn.start:.2f} "
        f"<NA> <NA> {speaker} <NA> <NA>"
    )


def parse_turns(text: str) -> Iterator[Turn]:
    """Yield the turn on each line of `text`, as written by `format_turn`."""
    for _, _, _, start, duration, _, _, speaker, _, _ in map(str.split, text.splitlines()):
        name = None if speaker.startswith("<") else unquote(speaker)
        yield Turn(float(start), round(float(start) + float(duration), 2), name)


def _encode_field(text: str) -> str:
    """Percent-encode whitespace, unprintable characters, `%` and the `<` that starts `<NA>`.

    The first character is also encoded if a table reader would not take the field for text.
    """
    if text.startswith('"') or _MISSING_VALUE.fullmatch(text):
        return f"%{ord(text[0]):02X}{_encode_characters(text[1:])}"
    return _encode_characters(text)


def _encode_characters(text: str) -> str:
    return "".join(
        quote(char, errors=sys.getfilesystemencodeerrors())
        if re.match(r"[\s%<]", char) or escape_unprintable(char) != char
        else char
        for char in text
    )
