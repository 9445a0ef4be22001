"""`whovox profile`: measures a model on an emulated microcontroller or on the host."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from whovox.errors import WhovoxError
from whovox.storage.output_file import OutputFile, check_outputs
from whovox.storage.output_kinds import PLOT
from whovox_cli import extras, options
from whovox_cli.commands.export import BaseOption, load_model_or_base
from whovox_cli.ui import output

if TYPE_CHECKING:
    from whovox_firmware_sim import Fit
    from whovox_firmware_sim.device import DeviceProfile
    from whovox_firmware_sim.host import HostProfile

type TableRow = tuple[str, str, str]  # the name, the value and a note

_SIZE_UNITS = {"": 1, "K": 1 << 10, "M": 1 << 20}
_LIMITS_GROUP = "Device limits"
_BLANK_ROW = ("", "", "")


def _parse_size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(?:([KM])I?)?B?", text.upper())):
        raise typer.BadParameter(f"got {text!r}, expected a size such as 24576, 24K or 2M")
    return round(float(match[1]) * _SIZE_UNITS[match[2] or ""])


def _check_mhz(mhz: float | None) -> float | None:
    if mhz is not None and not (math.isfinite(mhz) and mhz >= 0.001):
        raise typer.BadParameter(f"got {mhz:g}, expected a finite frequency of at least 0.001 MHz")
    return mhz


def check_plot_suffix(path: Path | None) -> Path | None:
    """Return `path` if its suffix selects an image format. This is an option's callback."""
    if path is not None and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("the file name must end in .png, .svg or .pdf")
    return path


BoardOption = Annotated[
    Literal["pico", "stm32g031", "nrf52840", "stm32f411", "esp32-c3"] | None,
    typer.Option(
        "--board",
        case_sensitive=False,
        help="Use this board's processor, memory sizes and clock frequency.",
        rich_help_panel=_LIMITS_GROUP,
    ),
]
FlashOption = Annotated[
    int | None,
    typer.Option(
        "--flash",
        parser=_parse_size,
        metavar="SIZE",
        help="Limit the flash to this size, such as 24576, 24K or 2M.",
        rich_help_panel=_LIMITS_GROUP,
    ),
]
RamOption = Annotated[
    int | None,
    typer.Option(
        "--ram",
        parser=_parse_size,
        metavar="SIZE",
        help="Limit the RAM, including the stack, to this size.",
        rich_help_panel=_LIMITS_GROUP,
    ),
]
MhzOption = Annotated[
    float | None,
    typer.Option(
        "--mhz",
        callback=_check_mhz,
        metavar="N",
        help="Estimate the processor load and the latency at a clock frequency of N MHz.",
        rich_help_panel=_LIMITS_GROUP,
    ),
]


def run_profile(
    target: Annotated[
        Literal["host", "cortex-m0plus", "cortex-m4", "rv32imc"] | None,
        typer.Option(
            "--target",
            help="Measure on this processor. The default is that of --board, "
            "or else the host, which is this computer.",
        ),
    ] = None,
    board_name: BoardOption = None,
    flash_bytes: FlashOption = None,
    ram_bytes: RamOption = None,
    mhz: MhzOption = None,
    buffer_frames: Annotated[
        int | None,
        typer.Option(
            "--buffer",
            min=2,
            metavar="N",
            help="Simulate an audio buffer of N frames. The default and the minimum are 2.",
            rich_help_panel=_LIMITS_GROUP,
        ),
    ] = None,
    audio_path: Annotated[
        Path | None,
        typer.Option(
            "--audio",
            metavar="FILE",
            help="Measure on the first minute of this recording instead of the bundled speech.",
        ),
    ] = None,
    plot_path: Annotated[
        Path | None,
        typer.Option(
            "--plot",
            callback=check_plot_suffix,
            metavar="FILE",
            help="Plot the costs to this .png, .svg or .pdf file.",
        ),
    ] = None,
    base: BaseOption = None,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model's speed and memory, and check that it fits a board.

    For a microcontroller, the exported C is cross-compiled and run in an emulator. The exit status
    is 1 if its results differ from the host's, or if it exceeds a limit.

    Example:

    \b
    whovox profile --board pico --flash 24K --ram 6K
    """
    from whovox_firmware_sim import BOARDS, Limits, check

    limit_overrides = options.omit_unset(flash_bytes=flash_bytes, ram_bytes=ram_bytes, mhz=mhz)
    board = BOARDS[board_name] if board_name else None
    processor = board.target if board else target or "host"
    if target not in (None, processor):
        raise typer.BadParameter(f"{board_name} has a {processor}, not a {target}; omit --target")
    if processor == "host" and limit_overrides:
        raise typer.BadParameter("--flash, --ram and --mhz need a --board or a device's --target")
    if buffer_frames and not (board or mhz):
        raise typer.BadParameter("--buffer needs a clock frequency; add --board or --mhz")
    model = load_model_or_base(model_path, base)
    if plot_path:
        with extras.require_extra("report"):
            from whovox_firmware_sim import plots
        check_outputs(OutputFile(plot_path, PLOT))

    if processor == "host":
        from whovox_firmware_sim.host import profile_host

        host = profile_host(model, audio_path)
        if as_json:
            output.print_json(host.describe())
        else:
            _print_rows(_format_host_rows(host))
        if plot_path:
            plots.plot_host_profile(host, plot_path)
        return

    with extras.require_extra("sim"):
        from whovox_firmware_sim.device import profile_device
    output.print_message(f"Building for {processor}, and running the build in an emulator.")
    device = profile_device(model, processor, audio_path)
    if audio_path and device.costed_on_bundled_speech:
        output.print_warning(
            f"{audio_path} has under 1 s of speech, so the means are those of the bundled speech"
        )
    fit = None
    if board or limit_overrides:
        limits = replace(board.limits if board else Limits(), **limit_overrides)
        fit = check(device, limits, **options.omit_unset(buffer_frames=buffer_frames))
    if as_json:
        fit_values = {"board": board_name, **fit.describe()} if fit else {}
        output.print_json(device.describe() | fit_values)
    else:
        fit_rows = _format_fit_rows(fit, board.title if board else "Limits") if fit else ()
        _print_rows([*_format_device_rows(device), *fit_rows])
    if plot_path:
        plots.plot_device_profile(device, plot_path)
    if not device.matches_host:
        raise WhovoxError(
            f"{processor} differs from the host in {device.first_difference}; please report it"
        )
    if fit and not fit.fits:
        raise WhovoxError(f"the model does not fit: {'; '.join(fit.problems)}")


def _print_rows(rows: Iterable[TableRow]) -> None:
    rows = list(rows)
    width = max(len(value) for _, value, _ in rows)
    output.print_table([(name, value.rjust(width), note) for name, value, note in rows])


def _format_device_rows(device: DeviceProfile) -> Iterator[TableRow]:
    yield "target", device.target, ""
    yield "speakers", f"{device.speakers:,}", ""
    match_note = f"bit for bit, over {device.audio_seconds:g} s of audio"
    yield "matches the host", "yes" if device.matches_host else "NO", match_note
    yield from (_BLANK_ROW, ("Instructions, counted", "", ""))
    yield (
        "  per second of speech",
        f"{device.instructions_per_second:,}",
        "if all frames are speech",
    )
    yield "  per second of silence", f"{device.silence_instructions_per_second:,}", ""
    frame_rate = f"{device.frames_per_second:g} frames per second"
    yield "  per frame", f"{device.instructions_per_frame:,}", frame_rate
    for stage, count in device.stage_instructions_per_frame.items():
        yield f"    {stage}", f"{count:,}", f"{count / device.instructions_per_frame:3.0%}"
    yield "  front end", f"{device.frontend_instructions_per_frame:,}", "framing to features"
    yield "  worst frame", f"{device.worst_frame_instructions:,}", "including a decision"
    yield from (_BLANK_ROW, ("Memory in bytes, measured", "", ""))
    flash_note = (
        f"code {device.code_bytes:,}, tables {device.table_bytes:,}, model {device.model_bytes:,}"
    )
    yield "  flash", f"{device.flash_bytes:,}", flash_note
    yield "  RAM", f"{device.ram_bytes:,}", f"plus {device.record_bytes:,} during an enrolment"
    yield "  stack", f"{device.stack_bytes:,}", ""


def _format_fit_rows(fit: Fit, title: str) -> Iterator[TableRow]:
    yield from (_BLANK_ROW, (title, "", ""))
    for memory, headroom in (("flash", fit.flash_headroom_bytes), ("RAM", fit.ram_headroom_bytes)):
        if headroom is not None:
            yield f"  {memory} headroom", f"{headroom:,}", "bytes"
    if timing := fit.timing:
        yield "  load", f"{timing.estimated_load:.1%}", f"estimated, at {timing.mhz:g} MHz"
        yield "  worst latency", f"{timing.estimated_latency_ms:.1f} ms", "estimated"
        note = f"estimated, with a buffer of {timing.buffer_bytes:,} bytes"
        yield "  overruns", f"{timing.overruns:,}", note
    yield "  fits", "yes" if fit.fits else "NO", ""


def _format_host_rows(host: HostProfile) -> Iterator[TableRow]:
    yield "target", host.target, ""
    yield "speakers", f"{host.speakers:,}", ""
    speed = f"{1 / host.real_time_factor:,.0f} times real time" if host.real_time_factor else ""
    yield "real-time factor", f"{host.real_time_factor:.5f}", speed
    for name, latency in host.latency_us.items():
        yield f"latency, {name}", f"{latency:,.1f}", f"microseconds per {host.chunk_ms:g} ms chunk"
    yield "state", f"{host.state_bytes:,}", "bytes per stream"
    if host.peak_memory_bytes:
        yield "peak memory", f"{host.peak_memory_bytes >> 20:,}", "MB, including Python"
