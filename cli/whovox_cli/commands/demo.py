"""`whovox demo`: enrolment and streaming identification of bundled synthetic speakers."""

import time
from pathlib import Path
from typing import Annotated

import typer

import whovox
from whovox_cli import options
from whovox_cli.ui import output
from whovox_cli.ui.events import EventRenderer

DEMO_DIRECTORY = Path(__file__).parent.with_name("voices")
_CHUNK_SECONDS = 0.04


def run_demo(
    base: Annotated[
        str,
        typer.Option(
            "--base",
            metavar="NAME|FILE",
            help="Use this base model, the trained part that all speakers share.",
        ),
    ] = "robust",
    fast: Annotated[
        bool, typer.Option("--fast", help="Run faster than real time, as JSON output always does.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Identify three synthetic speakers in a bundled conversation.

    The demo needs no microphone, plays no sound and does not change your model.

    Example:

    \b
    whovox demo --base compact --fast
    """
    from whovox import rttm
    from whovox.audio import SAMPLE_RATE, read_audio

    reference = (DEMO_DIRECTORY / "conversation.rttm").read_text(encoding="utf-8")
    turns = list(rttm.parse_turns(reference))
    model = whovox.Model(base)
    for name in dict.fromkeys(turn.speaker for turn in turns if turn.speaker):
        report = model.enroll(name, DEMO_DIRECTORY / f"{name}.opus")
        output.print_message(
            f"Enrolled {name}, a synthetic speaker, with {report.seconds:.1f} s of speech."
        )

    conversation = read_audio(DEMO_DIRECTORY / "conversation.opus")
    output.print_message(
        f"They now talk for {len(conversation) / SAMPLE_RATE:.0f} s, "
        "in sentences that were not used for enrolment."
    )
    chunk_length = round(_CHUNK_SECONDS * SAMPLE_RATE)
    with EventRenderer(model, None, as_json=as_json) as renderer:
        start_time = time.monotonic()
        for offset in range(0, len(conversation), chunk_length):
            seconds = offset / SAMPLE_RATE
            if renderer.is_interactive and not fast:
                time.sleep(max(start_time + seconds - time.monotonic(), 0))
            true_speaker = next(
                (turn.speaker for turn in turns if turn.start <= seconds < turn.end), "nobody"
            )
            chunk = conversation[offset : offset + chunk_length]
            renderer.process_chunk(chunk, f"In fact, {true_speaker} is speaking.")
        renderer.finish_stream()

    turn_starts = ", ".join(f"{turn.speaker} at {turn.start:.1f} s" for turn in turns)
    output.print_message(f"The true start of each turn: {turn_starts}.")
    output.print_message("To try your own voice, run `whovox enroll NAME`, then `whovox listen`.")
