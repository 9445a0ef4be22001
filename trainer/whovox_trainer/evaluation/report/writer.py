"""Writes the HTML report to a file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from whovox.base import Base
from whovox.errors import WhovoxError
from whovox.model import PathLike
from whovox.storage.output_file import OutputFile, check_outputs, write_output
from whovox.storage.output_kinds import REPORT
from whovox_trainer.data.recording import Recording
from whovox_trainer.evaluation.corpus_evaluation import Evaluation, evaluate_bases
from whovox_trainer.evaluation.protocol import Protocol
from whovox_trainer.evaluation.report.ga_summary import GaHistory
from whovox_trainer.evaluation.report.tables import Result
from whovox_trainer.workers import Progress, Workers, ignore_progress

_HELD_OUT_NOTE = (
    "These speakers were held out from training the features and the codebook. They were used to "
    "calibrate the scores and the default threshold, so validate those on another corpus."
)


class Report:
    """A self-contained HTML file at `path`. It needs the `report` extra.

    Create it before the evaluation, so that a bad path or a missing extra is reported early.
    """

    def __init__(self, path: PathLike) -> None:
        from whovox_trainer.evaluation.report.page import render_page

        self.path, self._render_page = Path(path), render_page
        if self.path.suffix.lower() not in (".html", ".htm"):
            raise WhovoxError(f"{self.path} has no HTML suffix; end it with .html")
        check_outputs(OutputFile(self.path, REPORT))

    def write(self, result: Result, title: str = "whovox evaluation") -> None:
        """Write the report of `result`."""
        self._write_html(self._render_page(result, title))

    def write_training(
        self,
        base: Base,
        held_out_recordings: Sequence[Recording],
        ga_history: GaHistory | None = None,
        *,
        workers: Workers | None = None,
        progress: Progress = ignore_progress,
    ) -> Evaluation:
        """Evaluate a new `base` on `held_out_recordings`, and write that with `ga_history`."""
        (result,) = evaluate_bases(
            held_out_recordings, [base], Protocol(), workers, progress, is_held_out=True
        )
        result = replace(result, notes=[_HELD_OUT_NOTE, *result.notes])
        self._write_html(self._render_page(result, "whovox training", ga_history))
        return result

    def _write_html(self, html: str) -> None:
        # The undecodable bytes of a file name are lone surrogates, which UTF-8 cannot encode.
        write_output(OutputFile(self.path, REPORT), html.encode(errors="backslashreplace"))
