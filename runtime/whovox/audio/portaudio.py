"""Loads PortAudio through `sounddevice`, and explains a failure."""

from typing import Any

from whovox.errors import DeviceError


def load_portaudio() -> Any:
    """Return the `sounddevice` module, or raise DeviceError."""
    try:
        import sounddevice
    except OSError as error:
        raise DeviceError(
            "recording needs the PortAudio library; install it with "
            "`sudo apt install libportaudio2` (Debian, Ubuntu, Raspberry Pi OS) "
            "or `sudo dnf install portaudio` (Fedora)"
        ) from error
    except Exception as error:
        # The import initialises PortAudio. If that fails, the error's class cannot be imported.
        if type(error).__name__ != "PortAudioError":
            raise
        raise DeviceError(_describe_initialisation_error(error)) from error
    return sounddevice


def _describe_initialisation_error(error: Exception) -> str:
    match error.args:
        case (_, _, (_, _, str(host_message))) if "PulseAudio" in host_message:
            return (
                f"PortAudio cannot connect to a sound server ({host_message}), as is usual over "
                "SSH or in a service; start one with `systemctl --user start pipewire-pulse` or "
                "`pulseaudio --start`, or pipe a recorder into `whovox listen -`"
            )
        case (summary, _, (_, _, host_message)):
            cause = f"{summary}: {host_message}" if host_message else summary
        case _:
            cause = str(error)
    return (
        f"the sound system failed to initialise ({cause}); on Linux, `arecord -L` shows any "
        "error in ALSA's configuration (~/.asoundrc or /etc/asound.conf)"
    )
