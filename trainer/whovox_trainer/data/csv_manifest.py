"""Reads a corpus manifest: a CSV file with the columns path, speaker and, optionally, session."""

import csv
import io
from pathlib import Path

from whovox.errors import SpeakerError
from whovox.speaker_names import normalise_name
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError

type _NumberedRows = list[tuple[int, list[str]]]  # the line number and the cells of each CSV row

_COLUMNS = ("path", "speaker", "session")
_DELIMITERS = ",;\t|"


def read_csv_manifest(path: Path) -> list[Recording]:
    """Return the recordings that the CSV file at `path` lists, without exact duplicates."""
    try:
        columns, rows = _parse_table(path, path.read_text(encoding="utf-8-sig"))
    except (UnicodeDecodeError, csv.Error) as error:
        raise CorpusError(f"{path} is not a CSV file in UTF-8; save it as one") from error
    recordings_by_file: dict[Path, Recording] = {}
    for line_number, row in rows:
        location = f"{path}, line {line_number}"
        if any(row[len(columns) :]):
            raise CorpusError(
                f"{location}: too many cells, expected {len(columns)}; "
                "quote any cell that contains the delimiter"
            )
        cells = dict(zip(columns, row, strict=False))
        if any("\n" in cells.get(column, "") for column in _COLUMNS):
            raise CorpusError(f"{location}: a cell starts on an earlier line; close its quote")
        if not cells.get("path"):
            raise CorpusError(f"{location}: the path is empty; fill it in, or remove the row")
        file = _resolve_file(path, cells["path"])
        try:
            speaker = normalise_name(cells.get("speaker", ""))
        except SpeakerError as error:
            raise CorpusError(f"{location}: {error}") from error
        recording = Recording(file, speaker, cells.get("session", ""))
        if recordings_by_file.setdefault(file, recording) != recording:
            raise CorpusError(
                f"{location}: {file} is listed twice, with a different speaker or session; "
                "remove one row"
            )
    return list(recordings_by_file.values())


def _resolve_file(manifest_path: Path, cell: str) -> Path:
    """Return the file that `cell` names. A manifest from Windows has backslashes as separators."""
    file = manifest_path.parent / cell
    if "\\" in cell and not file.exists():
        return manifest_path.parent / cell.replace("\\", "/")
    return file


def _parse_table(path: Path, text: str) -> tuple[list[str], _NumberedRows]:
    """Return the column names and the data rows of `text`, the contents of `path`.

    The header may follow title lines. Without a header, the first cell must name an existing file.
    """
    candidate_tables = [_parse_rows(text, delimiter) for delimiter in _DELIMITERS]
    for rows in candidate_tables:
        for index, (_, row) in enumerate(rows):
            if {"path", "speaker"} <= set(header := [cell.lower() for cell in row]):
                return header, [entry for entry in rows[index + 1 :] if entry[1] != row]
    for rows in candidate_tables:
        if (
            rows
            and len(first_row := rows[0][1]) > 1
            and _resolve_file(path, first_row[0]).is_file()
        ):
            return list(_COLUMNS), rows
    raise CorpusError(
        f"{path} needs a header with the columns path, speaker and, optionally, session"
    )


def _parse_rows(text: str, delimiter: str) -> _NumberedRows:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    return [(line_number, row) for line_number, row in rows if any(row)]
