"""`whovox devices`: lists the audio input devices."""

from whovox_cli import options
from whovox_cli.ui import output


def run_devices(as_json: options.Json = False) -> None:
    """List the microphones.

    The --device option of other commands takes a number or part of a name from this list.

    Example:

    \b
    whovox devices
    """
    from dataclasses import asdict

    from whovox.audio import microphone

    devices = microphone.devices()
    unavailable_causes = microphone.describe_unavailable_devices()
    if not devices and not unavailable_causes:
        output.print_message(
            "No microphone was found. Connect one, and check that the sound server is running."
        )
    if as_json:
        for device in devices:
            output.print_json(asdict(device))
    elif devices:
        rows = [
            (
                *(device.index, device.name, device.host, device.channels, f"{device.rate} Hz"),
                "default" if device.default else "",
            )
            for device in devices
        ]
        output.print_table([("number", "name", "host", "channels", "rate", ""), *rows])
    for cause in unavailable_causes:
        output.print_message(f"Not available: {cause}.")
