"""`whovox serve`: a Wyoming speech-to-text proxy that identifies the speaker of each command."""

import gc
import signal
from typing import TYPE_CHECKING, Annotated

import typer

from whovox.errors import WhovoxError
from whovox_cli import extras, mqtt_options, options
from whovox_cli.ui import output

if TYPE_CHECKING:
    from whovox_serve.config import ProxyConfig
    from whovox_serve.mqtt_config import MqttConfig


def run_serve(
    upstream_uri: Annotated[
        str,
        typer.Option(
            "--upstream",
            metavar="URI",
            help="Forward commands to the Wyoming speech-to-text service at tcp://HOST:PORT.",
        ),
    ],
    uri: Annotated[
        str,
        typer.Option(
            "--uri",
            metavar="URI",
            help="Listen on this address. Wyoming has no authentication, so use tcp://0.0.0.0:PORT "
            "only on a trusted network.",
        ),
    ] = "tcp://127.0.0.1:10350",
    tag: Annotated[
        bool,
        typer.Option(
            "--tag",
            help="Prefix the text with the speaker, as in [Ada], for a language model. That "
            "breaks Home Assistant's built-in intents.",
        ),
    ] = False,
    reject_unknown: Annotated[
        bool,
        typer.Option(
            "--reject-unknown",
            help="Return an empty transcript for a speaker who is not enrolled. This is not "
            "access control, because a recording of a speaker is accepted.",
        ),
    ] = False,
    closed_set: options.ClosedSet = False,
    threshold: options.Threshold = None,
    advertise: Annotated[
        bool,
        typer.Option(
            "--zeroconf", help="Advertise the proxy, so that Home Assistant discovers it."
        ),
    ] = False,
    upstream_seconds: Annotated[
        int,
        typer.Option(
            "--upstream-timeout",
            min=1,
            metavar="SECONDS",
            help="Wait this long for the upstream's answer.",
        ),
    ] = 120,
    mqtt_url: mqtt_options.Url = None,
    mqtt_name: mqtt_options.Name = None,
    mqtt_password_path: mqtt_options.PasswordPath = None,
    mqtt_ca_path: mqtt_options.CaPath = None,
    mqtt_retain: mqtt_options.Retain = False,
    model_path: options.ModelPath = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="This has no effect, as the output is always JSON.")
    ] = False,
) -> None:
    """Tell a voice assistant who spoke, as a Wyoming speech-to-text proxy.

    The transcript's context gets the speaker and the score, and a line of JSON is printed for each
    command. Commands also pass while the model is missing or the MQTT broker is down.

    Example:

    \b
    whovox serve --upstream tcp://127.0.0.1:10300 --mqtt mqtt://127.0.0.1
    """
    import asyncio

    from whovox_cli.ui.background_output import write_output_in_background
    from whovox_serve.config import Address, Limits, ProxyConfig

    options.check_closed_set(closed_set, threshold)
    if closed_set and reject_unknown:
        raise typer.BadParameter(
            "--closed-set has no unknown speakers; omit it or --reject-unknown"
        )
    try:
        address, upstream = Address.parse(uri), Address.parse(upstream_uri)
    except WhovoxError as error:
        raise typer.BadParameter(str(error)) from None
    if address == upstream:
        raise typer.BadParameter(
            "--upstream equals --uri; give the speech-to-text service's address"
        )
    mqtt_config = mqtt_options.create_config(
        mqtt_url, mqtt_name, mqtt_password_path, mqtt_ca_path, mqtt_retain, default_name="whovox"
    )
    config = ProxyConfig(
        address,
        upstream,
        options.resolve_model_path(model_path),
        threshold=threshold,
        closed_set=closed_set,
        tag=tag,
        reject_unknown=reject_unknown,
        advertise=advertise,
        limits=Limits(upstream_seconds=upstream_seconds),
    )
    with extras.require_extra("serve"):
        import whovox_serve.server  # noqa: F401
    with write_output_in_background():
        # aiomqtt needs this kind of loop, which is not Windows' default.
        serving = _serve_until_signal(config, mqtt_config)
        asyncio.run(serving, loop_factory=asyncio.SelectorEventLoop)


async def _serve_until_signal(config: ProxyConfig, mqtt_config: MqttConfig | None) -> None:
    import asyncio

    from whovox_serve.server import run_proxy

    async with run_proxy(config, mqtt_config, output.print_json) as address:
        # `main` defers garbage collection, which here would grow the memory and the pauses.
        gc.freeze()
        gc.set_threshold(2000)
        loop, termination = asyncio.get_running_loop(), asyncio.Event()
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: loop.call_soon_threadsafe(termination.set))
        output.print_message(f"Listening on {address.uri}, for {config.upstream.uri}.")
        await termination.wait()
