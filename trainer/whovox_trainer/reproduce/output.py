"""The output directory of a reproduction, and its CSV files."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from whovox.errors import ModelError
from whovox.storage.output_file import OutputFile, OutputKind, check_outputs, write_output
from whovox.storage.output_kinds import PLOT
from whovox_trainer.errors import TrainingError

type Row = dict[str, Any]  # Values by column name.
type Tables = dict[str, list[Row]]  # By the stem of the file name.


def check_output_directory(
    directory: Path, table_columns: Mapping[str, Sequence[str]], plot_names: Iterable[str]
) -> None:
    """Raise a TrainingError unless every table (NAME.csv) and plot (NAME.png) can be written."""
    tables = [
        OutputFile(directory / f"{name}.csv", _make_table_kind(columns))
        for name, columns in table_columns.items()
    ]
    plots = [OutputFile(directory / f"{name}.png", PLOT) for name in plot_names]
    try:
        check_outputs(*tables, *plots, create_directories=True)
    except ModelError as error:
        raise TrainingError(str(error)) from error


def write_tables(directory: Path, tables: Tables, float_format: str = ".3f") -> list[Path]:
    """Write NAME.csv for each table NAME, and return the paths."""
    return [
        _write_table(directory / f"{name}.csv", rows, float_format) for name, rows in tables.items()
    ]


def _write_table(path: Path, rows: Sequence[Row], float_format: str) -> Path:
    """Write `rows` as CSV with a header, floats in `float_format`, and None as an empty cell."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(rows[0])
    writer.writerows((_format_cell(value, float_format) for value in row.values()) for row in rows)
    content = text.getvalue().encode(errors="backslashreplace")
    write_output(OutputFile(path, _make_table_kind(list(rows[0]))), content)
    return path


def _make_table_kind(columns: Sequence[str]) -> OutputKind:
    """Return the kind of output file that is recognised by the header `columns`."""
    header = ",".join(columns)
    return OutputKind(
        f"a table with the header {header}",
        lambda file: file.readline(1 << 12).rstrip(b"\r\n") == header.encode(),
    )


def _format_cell(value: object, float_format: str) -> object:
    if isinstance(value, str) and value.startswith(("=", "+", "-", "@")):
        return f"'{value}"  # A spreadsheet would evaluate this speaker name as a formula.
    return format(value, float_format) if isinstance(value, float) else value
