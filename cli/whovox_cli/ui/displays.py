"""Live terminal displays for `listen`, `demo` and `enroll`.

Speaker names are passed to Rich as `Text`, so that none is parsed as markup.
"""

import math
import time
from collections.abc import Mapping
from itertools import islice
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

import whovox
from whovox.stream import ONSET_MARGIN_BITS, RELEASE_MARGIN_BITS
from whovox_cli.ui import output

_REDRAW_INTERVAL_SECONDS = 0.08
_MIN_LEVEL_DB = -70
_CLIPPING_WARNING_DB = -6
_MAX_SCORE_ROWS = 5
_MAX_WIDTH = 72
_SILENCE_LABEL = Text("(silence)", "dim")


class _LiveDisplay:
    """A region that the caller's thread redraws, at most once per redraw interval."""

    def __init__(self, *, stderr: bool) -> None:
        self._console = Console(stderr=stderr)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._last_draw_time = 0.0

    def __enter__(self) -> Self:
        self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def _is_redraw_due(self) -> bool:
        return time.monotonic() - self._last_draw_time >= _REDRAW_INTERVAL_SECONDS

    def _redraw(self, *renderables: RenderableType) -> None:
        self._live.update(Group(*renderables), refresh=True)
        self._last_draw_time = time.monotonic()

    def _make_meter_grid(self, level_db: float) -> Table:
        """Return a grid of (label, bar, value) rows, whose first row shows `level_db`."""
        grid = Table.grid(padding=(0, 2))
        grid.width = min(_MAX_WIDTH, self._console.width)
        grid.add_column(no_wrap=True, min_width=6, max_width=grid.width // 3)
        grid.add_column(ratio=1)
        grid.add_column(no_wrap=True, width=9, justify="right")
        level_db = max(level_db, _MIN_LEVEL_DB)
        style = "red" if level_db > _CLIPPING_WARNING_DB else "cyan"
        bar = _make_bar(1 - level_db / _MIN_LEVEL_DB, style)
        grid.add_row(Text("level", "dim"), bar, Text(f"{level_db:.0f} dB", "dim"))
        return grid


class StreamDisplay(_LiveDisplay):
    """Shows the current speaker, the level and the highest scores, below a log of events."""

    def __init__(self, *, closed_set: bool = False) -> None:
        super().__init__(stderr=False)
        self._is_closed_set = closed_set
        self._speaker: str | None = None
        self._speaker_label = _SILENCE_LABEL

    def log_event(self, event: whovox.Event) -> None:
        """Update the current speaker, and log `event` unless it is silence."""
        self._speaker = event.speaker
        if event.state == "silence":
            self._speaker_label = _SILENCE_LABEL
            return
        style = "bold green" if event.speaker else "yellow"
        self._speaker_label = Text(output.format_speaker(event.speaker), style)
        detail = (
            f"  score {event.score:.2f}" if event.speaker else output.format_reason(event.reason)
        )
        timestamp = f"{output.format_timestamp(event.time):>8}  "
        self._console.print(Text.assemble((timestamp, "dim"), self._speaker_label, (detail, "dim")))

    def update_meters(self, stream: whovox.Stream, threshold: float, caption: str) -> None:
        """Redraw the meters above `caption`. A speaker's bar is half full at `threshold`."""
        if not self._is_redraw_due():
            return
        meters = self._make_meter_grid(stream.level_db)
        for name, score in _select_top_scores(stream.scores):
            style = "green" if name == self._speaker else "blue"
            bar = _make_bar(score / (2 * max(threshold, 1)), style)
            meters.add_row(Text(output.format_speaker(name)), bar, Text(f"{score:.2f}"))
        onset, release = threshold + ONSET_MARGIN_BITS, threshold - RELEASE_MARGIN_BITS
        hysteresis = f"A speaker is accepted from {onset:.2f}, and kept down to {release:.2f}."
        self._redraw(
            Text(),
            Text.assemble("Speaking: ", self._speaker_label),
            meters,
            Text("The best speaker is accepted." if self._is_closed_set else hysteresis, "dim"),
            Text(output.escape_unprintable(caption), "dim"),
        )


class EnrolmentDisplay(_LiveDisplay):
    """Shows a passage to read aloud, the level, and the progress towards `target_seconds`."""

    def __init__(self, name: str, passage: str, target_seconds: float) -> None:
        super().__init__(stderr=True)
        self._heading = Text.assemble(
            (output.format_speaker(name), "bold"), ", read this in your usual voice:"
        )
        right_margin = max(self._console.width - _MAX_WIDTH, 0)
        self._passage = Padding(Text(passage), (1, right_margin, 1, 2))
        self._target_seconds = target_seconds

    def update_meters(self, enrolment: whovox.Enrolment) -> None:
        """Redraw the meters. The speech bar turns green at the minimum for an enrolment."""
        if not self._is_redraw_due():
            return
        speech_seconds = enrolment.seconds
        style = "green" if speech_seconds >= whovox.MIN_SPEECH_SECONDS else "yellow"
        meters = self._make_meter_grid(enrolment.level_db)
        meters.add_row(
            Text("speech"),
            _make_bar(speech_seconds / self._target_seconds, style),
            Text(f"{max(math.ceil(self._target_seconds - speech_seconds), 0)} s more"),
        )
        self._redraw(self._heading, self._passage, meters, Text("Ctrl-C cancels.", "dim"))


def _select_top_scores(scores: Mapping[str, float]) -> list[tuple[str, float]]:
    """Return the first of the descending `scores`, sorted by name so that rows do not swap."""
    return sorted(islice(scores.items(), _MAX_SCORE_ROWS))


def _make_bar(fraction: float, style: str) -> ProgressBar:
    return ProgressBar(1, min(max(fraction, 0), 1), complete_style=style, finished_style=style)
