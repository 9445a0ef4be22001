"""Renders the events of a stream, for `listen` and `demo`."""

import json
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Self

import whovox
from whovox_cli.ui import output

if TYPE_CHECKING:
    from whovox.audio import Samples
    from whovox_cli.ui.displays import StreamDisplay


def format_event_json(event: whovox.Event) -> str:
    """Return `event` as JSON. Numbers have two decimals, which the exported C can print too."""
    score = "null" if event.score is None else f"{event.score:z.2f}"
    reason = f', "reason": "{event.reason}"' if event.reason else ""
    return (
        f'{{"time": {event.time:.2f}, "state": "{event.state}", '
        f'"speaker": {json.dumps(event.speaker)}, "score": {score}{reason}}}'
    )


class EventRenderer:
    """Runs a stream of `model`, and renders meters in a terminal or else a JSON line per event.

    `narrowband_warning` is printed once, when narrowband speech is first unknown. `on_event` is
    called with each event before it is rendered.
    """

    def __init__(
        self,
        model: whovox.Model,
        threshold: float | None,
        *,
        as_json: bool,
        closed_set: bool = False,
        narrowband_warning: str = output.NARROWBAND_WARNING,
        on_event: Callable[[whovox.Event], None] | None = None,
    ) -> None:
        self._is_closed_set = closed_set
        self._on_event = on_event
        self._narrowband_warning = narrowband_warning
        self._has_fixed_threshold = threshold is not None
        self._stream = model.stream(threshold=threshold, closed_set=closed_set)
        self._threshold = model.threshold if threshold is None else threshold
        self._display: StreamDisplay | None = None
        self._is_unknown = self._has_warned = False
        self.is_interactive = sys.stdout.isatty() and not as_json

    def __enter__(self) -> Self:
        if self.is_interactive:
            from whovox_cli.ui.displays import StreamDisplay

            self._display = StreamDisplay(closed_set=self._is_closed_set).__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        if self._display:
            self._display.__exit__()

    def process_chunk(self, chunk: Samples, caption: str) -> None:
        """Push `chunk` to the stream. In a terminal, `caption` is shown below the meters."""
        self._render_events(self._stream.push(chunk))
        if self._is_unknown and not self._has_warned and self._stream.narrowband:
            self._has_warned = True
            output.print_warning(self._narrowband_warning)
        if self._display:
            self._display.update_meters(self._stream, self._threshold, caption)

    def finish_stream(self) -> None:
        """End the stream, and render its last events."""
        self._render_events(self._stream.finish())

    def set_model(self, model: whovox.Model) -> None:
        """Continue the stream with the speakers of `model`."""
        self._stream.use(model)
        if not self._has_fixed_threshold:
            self._threshold = model.threshold

    def _render_events(self, events: list[whovox.Event]) -> None:
        for event in events:
            self._is_unknown = event.state == "unknown"
            if self._on_event:
                self._on_event(event)
            if self._display:
                self._display.log_event(event)
            else:
                output.print_result(format_event_json(event))
