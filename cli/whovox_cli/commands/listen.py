"""`whovox listen`: streaming identification, from the microphone or from stdin."""

import platform
import signal
import sys
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from whovox_cli import mqtt_options, options
from whovox_cli.ui import output
from whovox_cli.ui.events import EventRenderer

if TYPE_CHECKING:
    from whovox.audio import Samples
    from whovox.audio.raw_pcm import PcmFormat


def run_listen(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="-",
            help="Read raw signed 16-bit little-endian samples from stdin, not the microphone.",
        ),
    ] = None,
    device: options.Device = None,
    rate: Annotated[
        int | None,
        typer.Option(
            "--rate",
            metavar="HZ",
            help="Read stdin at this sample rate. The default is 16000.",
            rich_help_panel=options.AUDIO_GROUP,
        ),
    ] = None,
    channel_count: Annotated[
        int | None,
        typer.Option(
            "--channels",
            metavar="N",
            help="Read stdin as this many interleaved channels. The default is 1.",
            rich_help_panel=options.AUDIO_GROUP,
        ),
    ] = None,
    channel: options.Channel = None,
    seconds: Annotated[
        float | None, options.make_seconds_option("Stop after this many seconds of audio.")
    ] = None,
    threshold: options.Threshold = None,
    closed_set: options.ClosedSet = False,
    mqtt_url: mqtt_options.Url = None,
    mqtt_name: mqtt_options.Name = None,
    mqtt_password_path: mqtt_options.PasswordPath = None,
    mqtt_ca_path: mqtt_options.CaPath = None,
    mqtt_retain: mqtt_options.Retain = False,
    model_path: options.ModelPath = None,
    as_json: options.Json = False,
) -> None:
    """Identify the current speaker in live audio.

    A terminal shows level and score meters. A pipe receives one line of JSON as soon as the
    decision changes. The model is reloaded whenever its file changes.

    Example:

    \b
    whovox listen --device usb
    whovox listen - --rate 48000 --channels 2
    """
    from whovox.audio import SAMPLE_RATE
    from whovox.audio.raw_pcm import PcmFormat, limit_duration, read_raw_pcm
    from whovox.model_watcher import ModelWatcher

    if source not in (None, "-"):
        raise typer.BadParameter("for a file, use `whovox identify --timeline FILE`")
    if source and device is not None:
        raise typer.BadParameter("--device is for the microphone, not for stdin")
    if not source and (rate is not None or channel_count is not None):
        raise typer.BadParameter(
            "--rate and --channels describe stdin, as in `whovox listen - --rate 48000`; "
            "a microphone reports its own format"
        )
    pcm_format = PcmFormat(**options.omit_unset(rate=rate, channel_count=channel_count))
    if source:
        _check_format(pcm_format, channel)
    if source and (sys.stdin is None or sys.stdin.isatty()):
        raise typer.BadParameter("`listen -` needs audio on stdin; omit - to use the microphone")
    options.check_closed_set(closed_set, threshold)
    mqtt_config = mqtt_options.create_config(
        mqtt_url,
        mqtt_name,
        mqtt_password_path,
        mqtt_ca_path,
        mqtt_retain,
        default_name=f"whovox {platform.node()}",
    )

    with _suppress_termination(), ExitStack() as stack:
        watcher = ModelWatcher(options.resolve_model_path(model_path))
        if not watcher.model.speakers:
            output.print_warning("nobody is enrolled yet, so every speaker is reported as unknown")
        warning = _describe_narrowband(pcm_format) if source else output.NARROWBAND_WARNING
        on_event = None
        if mqtt_config:
            from whovox_serve.mqtt_thread import publish_in_thread

            on_event = stack.enter_context(publish_in_thread(mqtt_config))
        renderer = EventRenderer(
            watcher.model,
            threshold,
            as_json=as_json,
            closed_set=closed_set,
            narrowband_warning=warning,
            on_event=on_event,
        )
        chunks: Iterable[Samples]
        if source:
            chunks = read_raw_pcm(
                sys.stdin.fileno(),
                pcm_format,
                channel=channel,
                seconds=seconds,
                header_warning="stdin starts like an audio file, "
                f"but is read as {_describe_format(pcm_format)}",
            )
        else:
            from whovox.audio.microphone import Microphone

            microphone = stack.enter_context(Microphone(device, channel=channel))
            chunks = limit_duration(microphone, seconds, SAMPLE_RATE)
            output.print_message(f'Listening to "{microphone.device.name}".')
        stack.enter_context(renderer)
        for chunk in chunks:
            watcher.reload_if_changed(renderer.set_model)
            renderer.process_chunk(chunk, "Ctrl-C stops.")
        renderer.finish_stream()


def _check_format(pcm_format: PcmFormat, channel: int | None) -> None:
    """Raise a usage error if a value is out of range, or if `pcm_format` lacks `channel`."""
    from whovox.audio.conversion import MAX_CHANNELS, MAX_RATE, MIN_RATE

    rate, channel_count = pcm_format.rate, pcm_format.channel_count
    if not MIN_RATE <= rate <= MAX_RATE:
        raise typer.BadParameter(f"--rate is {rate}, expected {MIN_RATE} to {MAX_RATE} Hz")
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise typer.BadParameter(f"--channels is {channel_count}, expected 1 to {MAX_CHANNELS}")
    if channel is not None and channel > channel_count:
        raise typer.BadParameter(
            f"--channel {channel} exceeds --channels {channel_count}; "
            "set --channels to the number of channels on stdin"
        )


def _describe_format(pcm_format: PcmFormat) -> str:
    return f"raw s16le with --rate {pcm_format.rate} --channels {pcm_format.channel_count}"


def _describe_narrowband(pcm_format: PcmFormat) -> str:
    """Return the warning for speech on stdin that has no energy above 4 kHz."""
    from whovox.audio import SAMPLE_RATE

    if pcm_format.rate < SAMPLE_RATE:
        return output.NARROWBAND_WARNING
    # Too low a rate or channel count slows the audio down, which lowers every frequency.
    return (
        f"stdin is read as {_describe_format(pcm_format)}, and its speech is limited to 4 kHz; "
        "the source probably has a higher rate or more channels, so set both options to match it. "
        "If they are right, the audio is narrowband, and its speakers must be enrolled from such "
        "audio"
    )


@contextmanager
def _suppress_termination() -> Generator[None]:
    """Treat Ctrl-C, SIGTERM and a closed output pipe as a normal end of the block."""
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt, BrokenPipeError:
        pass
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
