"""Requests an enrolment from a running `whovox serve`, and shows its progress."""

from pathlib import Path

import whovox
from whovox.speaker_names import normalise_name
from whovox_cli import options
from whovox_cli.ui import output


def enroll_from_satellite(
    model_path: Path,
    name: str,
    base: str | None,
    target_seconds: float | None,
    timeout_seconds: float | None,
    *,
    replace: bool,
    force: bool,
) -> whovox.EnrolmentReport:
    """Print a line for each command until the proxy has enrolled `name`."""
    from whovox.base import find_base_file
    from whovox_serve.control_protocol import EnrolmentProgress, EnrolmentRequest, request_enrolment

    request = EnrolmentRequest(
        normalise_name(name),
        replace,
        base and str(find_base_file(base).resolve()),
        **options.omit_unset(target_seconds=target_seconds, timeout_seconds=timeout_seconds),
        force=force,
    )

    def print_progress(progress: EnrolmentProgress) -> None:
        if not progress.command_count:
            output.print_message(
                f"{output.format_speaker(request.name)}, give the satellite three or more "
                "commands, in long sentences. Everyone else must stay quiet, at every satellite. "
                f"The timeout is {request.timeout_seconds:g} s, and Ctrl-C cancels."
            )
            return
        omitted_count = progress.command_count - progress.selected_count
        omissions = f" Left out as another voice or too short: {omitted_count}."
        output.print_message(
            f"Command {progress.command_count}: {progress.seconds:.1f} of "
            f"{progress.target_seconds:g} s of speech.{omissions if omitted_count else ''}"
        )

    return request_enrolment(model_path, request, print_progress)
