"""Progress of long jobs on stderr: bars in a terminal, and otherwise plain lines."""

import sys
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from datetime import timedelta

from whovox_cli.ui import output

_LINE_INTERVAL_SECONDS = 15
_DELAY_SECONDS = 0.5


@contextmanager
def show_stages(*, transient: bool = False) -> Generator[Callable[[str, int, int], None]]:
    """Yield a callback that takes the name of a stage, and its completed and total steps."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, TaskID

    console = Console(stderr=True)
    task_ids: dict[str, TaskID] = {}
    next_line_time = 0.0

    def report_progress(stage: str, completed: int, total: int) -> None:
        nonlocal next_line_time
        if is_new := stage not in task_ids:
            task_ids[stage] = bars.add_task(escape(stage), total=total, completed=completed)
        elif bars.tasks[task_ids[stage]].finished:
            bars.reset(task_ids[stage], total=total, completed=completed)
        bars.update(task_ids[stage], total=total, completed=completed)
        if not console.is_terminal and (is_new or time.monotonic() >= next_line_time):
            next_line_time = time.monotonic() + _LINE_INTERVAL_SECONDS
            seconds_left = bars.tasks[task_ids[stage]].time_remaining
            estimate = f", {timedelta(seconds=round(seconds_left))} left" if seconds_left else ""
            output.print_message(f"{stage}: {completed} of {total}{estimate}")

    with Progress(console=console, transient=transient, disable=not console.is_terminal) as bars:
        yield report_progress


@contextmanager
def track_items[T](items: Sequence[T], description: str) -> Generator[Iterable[T]]:
    """Yield an iterable over `items` that advances a progress bar, if stderr is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bars:
        yield bars.track(items, description=description)


@contextmanager
def show_fractions(subject: str) -> Generator[Callable[[str, float], None]]:
    """Yield a callback that takes a stage of the work on `subject`, and its completed fraction.

    Nothing is shown for a job that is shorter than _DELAY_SECONDS, or in a pipe than one interval.
    """
    delay_seconds = _DELAY_SECONDS if sys.stderr.isatty() else _LINE_INTERVAL_SECONDS
    start_time, report_progress = time.monotonic() + delay_seconds, None

    def report_fraction(stage: str, fraction: float) -> None:
        nonlocal report_progress
        if time.monotonic() >= start_time:
            report_progress = report_progress or stack.enter_context(show_stages(transient=True))
            name = f"{stage.capitalize()} {output.escape_unprintable(subject)}"
            report_progress(name, int(100 * fraction), 100)

    with ExitStack() as stack:
        yield report_fraction
