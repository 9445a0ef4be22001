"""Enrolls one speaker from the commands that pass through the proxy."""

import asyncio
from collections.abc import Callable
from pathlib import Path

import numpy as np

from whovox import Enrolment, EnrolmentReport, Model, TooLittleSpeechError
from whovox.audio import SAMPLE_RATE, Samples
from whovox_serve.command_selection import Command, select_consistent_commands
from whovox_serve.control_protocol import EnrolmentProgress, EnrolmentRequest

MIN_COMMANDS = 3  # Of two that differ, neither is known to be the speaker's.
MAX_COMMANDS = 64
MAX_COMMAND_SECONDS = 30  # The rest of a command is ignored.


class SatelliteEnrolment:
    """One enrolment. It holds the audio in memory until it ends, and writes only the model."""

    def __init__(self, model_path: Path, request: EnrolmentRequest) -> None:
        self._model_path, self._request = model_path, request
        if model_path.exists():
            self._model = Model.load(model_path)
        else:
            self._model = Model(request.base) if request.base else Model()
        self._arrivals: asyncio.Queue[Samples] = asyncio.Queue(MAX_COMMANDS)
        self._commands: list[Command] = []
        self._selected: list[Command] = []

    def submit_command(self, blocks: list[Samples]) -> None:
        if not self._arrivals.full():
            self._arrivals.put_nowait(np.concatenate(blocks))

    async def collect_commands(self, on_progress: Callable[[EnrolmentProgress], None]) -> None:
        """Return once there is enough speech, after MAX_COMMANDS, or at the request's timeout."""
        deadline = asyncio.get_running_loop().time() + self._request.timeout_seconds
        on_progress(progress := self._get_progress())
        while len(self._commands) < MAX_COMMANDS and (
            progress.seconds < progress.target_seconds or progress.selected_count < MIN_COMMANDS
        ):
            try:
                async with asyncio.timeout_at(deadline):
                    samples = await self._arrivals.get()
            except TimeoutError:
                return
            await asyncio.to_thread(self._add_command, samples)
            on_progress(progress := self._get_progress())

    def save_speaker(self) -> EnrolmentReport:
        """Add the selected commands to the model file. It blocks while the file is locked."""
        request, base = self._request, self._model.base
        if len(self._selected) < MIN_COMMANDS:
            raise TooLittleSpeechError(
                f"the enrolment timed out with {len(self._selected)} usable commands of "
                f"{len(self._commands)}, expected at least {MIN_COMMANDS}; nothing was changed. "
                "Use longer sentences, and check that the assistant uses this proxy"
            )
        enrolment = Enrolment(base)
        for command in self._selected:
            enrolment.add(command.samples, rate=SAMPLE_RATE)
        with Model.edit(self._model_path, base=base, create=True) as model:
            return model.add(request.name, enrolment, replace=request.replace, force=request.force)

    def _add_command(self, samples: Samples) -> None:
        self._commands.append(Command.analyse(samples, self._model, self._request.name))
        self._selected = select_consistent_commands(self._commands)

    def _get_progress(self) -> EnrolmentProgress:
        seconds = sum(command.enrolment.seconds for command in self._selected)
        return EnrolmentProgress(
            len(self._commands), len(self._selected), seconds, self._request.target_seconds
        )
