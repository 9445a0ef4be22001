"""Lists the input devices, and selects one by index or name."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from whovox.audio import alsa
from whovox.audio.portaudio import load_portaudio
from whovox.errors import DeviceError


@dataclass(frozen=True)
class Device:
    """An input device. `rate` is its default sample rate in Hz, and `host` its sound system."""

    index: int
    name: str
    host: str
    channels: int
    rate: int
    default: bool


def devices() -> list[Device]:
    """Return the devices that can record. Raises DeviceError without PortAudio."""
    portaudio = load_portaudio()
    listed_devices = [
        Device(
            index=info["index"],
            name=info["name"],
            host=portaudio.query_hostapis(info["hostapi"])["name"],
            channels=info["max_input_channels"],
            rate=round(info["default_samplerate"]),
            default=info["index"] == portaudio.default.device[0],
        )
        for info in portaudio.query_devices()
        if info["max_input_channels"] > 0
    ]
    if _find_busy_default_candidates(portaudio):
        return [
            replace(device, default=False) if _is_fallback(device) else device
            for device in listed_devices
        ]
    return listed_devices


def describe_unavailable_devices() -> list[str]:
    """Return the cause and the remedy for each Linux capture device that `devices` omits."""
    return list(_find_unavailable_devices(load_portaudio()).values())


def describe_open_failure(device: Device) -> str | None:
    """Return the cause and the remedy if ALSA shows why `device` does not open, else None."""
    for hardware in alsa.list_capture_devices():
        if _has_address(device.name, hardware) and (failure := hardware.describe_open_failure()):
            return failure
    return None


def select_device(requested: int | str | None) -> Device:
    """Return the device with the `requested` index or name, or the default device for None."""
    portaudio, listed_devices = load_portaudio(), devices()
    unavailable = _find_unavailable_devices(portaudio)
    if requested is None:
        matches = [device for device in listed_devices if device.default] or listed_devices[:1]
        is_fallback = all(map(_is_fallback, matches))
        causes = _find_busy_default_candidates(portaudio) if is_fallback else []
        problem = "the default microphone is unavailable"
    elif isinstance(requested, int) or requested.isdecimal():
        matches = [device for device in listed_devices if device.index == int(requested)]
        causes = [] if matches else list(unavailable.values())
        problem = f"no available microphone has the index {requested}"
    else:
        query = requested.casefold()
        exact_matches = [device for device in listed_devices if query == device.name.casefold()]
        matches = exact_matches or [
            device for device in listed_devices if query in device.name.casefold()
        ]
        causes = [
            cause for hardware, cause in unavailable.items() if query in hardware.name.casefold()
        ]
        # A shared device may wrap the busy one. Another hardware device is another microphone.
        if exact_matches or (matches and "hw:" not in matches[0].name):
            causes = []
        problem = f'a microphone that matches "{requested}" is unavailable'

    # Windows lists one microphone under each of its sound systems, which is no ambiguity.
    matches = [device for device in matches if device.host == matches[0].host]
    if causes:
        choices = _format_choices(listed_devices) or "none"
        raise DeviceError(f"{problem}: {'. '.join(causes)}. Available microphones: {choices}")
    if len(matches) == 1:
        return matches[0]
    if listed_devices:
        problem = "several microphones match" if matches else "no microphone matches"
        choices = _format_choices(matches or listed_devices)
        message = f'{problem} "{requested}"; give the number or name of one of: {choices}'
    else:
        message = "no microphone was found; plug one in, and check that the sound server is running"
    # A shared device is omitted too when the hardware behind it cannot be opened.
    raise DeviceError(". ".join([message, *(() if matches else unavailable.values())]))


def _format_choices(listed_devices: list[Device]) -> str:
    return ", ".join(f'{device.index} "{device.name}"' for device in listed_devices)


def _is_fallback(device: Device) -> bool:
    """Return whether `device` is PortAudio's default only when ALSA's `default` does not open."""
    return device.host in ("ALSA", "OSS") and device.name != "default"


def _has_address(device_name: str, hardware: alsa.CaptureDevice) -> bool:
    return device_name.endswith(f"{hardware.address})")


def _find_busy_default_candidates(portaudio: Any) -> list[str]:
    """Describe the busy devices. Any of them may be the microphone that a fallback replaces."""
    unavailable = _find_unavailable_devices(portaudio)
    return [cause for hardware, cause in unavailable.items() if hardware.owner_pid is not None]


@cache
def _find_unavailable_devices(portaudio: Any) -> dict[alsa.CaptureDevice, str]:
    """Map each capture device that PortAudio could not open to the cause.

    Cached, because PortAudio also lists the devices only once in a process.
    """
    input_names = [info["name"] for info in portaudio.query_devices() if info["max_input_channels"]]
    return {
        hardware: cause
        for hardware in alsa.list_capture_devices()
        if not any(_has_address(name, hardware) for name in input_names)
        and (cause := hardware.describe_open_failure())
    }
