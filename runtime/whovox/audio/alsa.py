"""Reads Linux's capture devices, and the processes that hold them, from /proc/asound.

PortAudio probes a device by opening it, and omits it from its list without an error if that fails.
"""

import os
import re
from dataclasses import dataclass
from pathlib import Path

PROC_DIRECTORY = Path("/proc")
DEVICE_DIRECTORY = Path("/dev/snd")

_CARD_LINE = re.compile(r"^ ?(\d+) \[.*?\]: .*? - (.*)$", re.MULTILINE)
_CAPTURE_PCM_LINE = re.compile(r"^(\d+)-(\d+): .*? : (.*?) : .*capture (\d+)$", re.MULTILINE)
_OWNER_PID = re.compile(r"^owner_pid\s*: (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class CaptureDevice:
    """A hardware capture device. PortAudio's name for it ends with its `address`, as in `hw:1,0)`.

    `owner_pid` is set if every subdevice is open, so that no other process can open the device.
    """

    name: str
    address: str
    node_path: Path
    owner_pid: int | None

    def describe_open_failure(self) -> str | None:
        """Return the cause and the remedy if the device cannot be opened, else None."""
        if self.owner_pid is not None:
            command = _read_proc_file(f"{self.owner_pid}/comm").strip() or "unknown program"
            return (
                f'"{self.name}" is in use by process {self.owner_pid} ({command}); '
                "stop that process, or use a shared device (dsnoop, pipewire or pulse) in both"
            )
        if not os.access(self.node_path, os.R_OK | os.W_OK):
            return (
                f'"{self.name}" needs read and write access to {self.node_path}; '
                "add this user to the audio group, or pass the device to the container"
            )
        return None


def list_capture_devices() -> list[CaptureDevice]:
    """Return the hardware capture devices, or an empty list on a system without ALSA."""
    card_names = dict(_CARD_LINE.findall(_read_proc_file("asound/cards")))
    capture_devices = []
    for match in _CAPTURE_PCM_LINE.finditer(_read_proc_file("asound/pcm")):
        card, device, subdevice_count = map(int, match.group(1, 2, 4))
        address = f"hw:{card},{device}"
        owner_pids = [
            _read_owner_pid(card, device, subdevice) for subdevice in range(subdevice_count)
        ]
        capture_devices.append(
            CaptureDevice(
                name=f"{card_names.get(str(card), card)}: {match[3]} ({address})",
                address=address,
                node_path=DEVICE_DIRECTORY / f"pcmC{card}D{device}c",
                owner_pid=None if None in owner_pids else owner_pids[0],
            )
        )
    return capture_devices


def _read_owner_pid(card: int, device: int, subdevice: int) -> int | None:
    status = _read_proc_file(f"asound/card{card}/pcm{device}c/sub{subdevice}/status")
    return int(match[1]) if (match := _OWNER_PID.search(status)) else None


def _read_proc_file(relative_path: str) -> str:
    """Return the file's text, or "" if it is absent, as after a card is unplugged."""
    try:
        return (PROC_DIRECTORY / relative_path).read_text(encoding="utf-8", errors="replace")
    except OSError:
        return ""
