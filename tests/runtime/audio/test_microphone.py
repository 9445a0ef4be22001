"""Device selection and recording, against a fake PortAudio.

tests/cli/test_microphone_commands.py records through the real PortAudio.
"""

import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from whovox.audio import alsa
from whovox.audio.microphone import Device, Microphone, devices
from whovox.errors import DeviceError


class FakePortAudio:
    """The part of `sounddevice` that whovox uses. A device is (name, channels, rate, formats)."""

    class PortAudioError(Exception):
        pass

    def __init__(self, *hardware):
        self.hardware = hardware
        self.default = SimpleNamespace(device=(1, 0))

    def query_devices(self):
        return [
            {
                "index": index,
                "name": name,
                "hostapi": 0,
                "max_input_channels": channel_count,
                "default_samplerate": float(rate),
            }
            for index, (name, channel_count, rate, _) in enumerate(self.hardware)
        ]

    def query_hostapis(self, index):
        return {"name": "ALSA"}

    def InputStream(self, *, device, samplerate, channels, dtype, blocksize, callback):
        if (samplerate, channels) not in self.hardware[device][3]:
            raise self.PortAudioError("Device unavailable")
        self.samplerate, self.channels, self.blocksize = samplerate, channels, blocksize
        self.callback, self.active = callback, False
        return self

    def start(self):
        self.active = True

    def close(self):
        self.active = False

    def deliver_tone(self, seconds, gains, overflow=False):
        """Call back with a 500 Hz tone, in one buffer that is reused, as PortAudio's is."""
        buffer = np.empty((self.blocksize, self.channels), np.float32)
        tone = np.sin(2 * np.pi * 500 * np.arange(self.blocksize) / self.samplerate)
        for _ in range(round(seconds * self.samplerate / self.blocksize)):
            buffer[:] = np.outer(tone, gains)
            self.callback(buffer, len(buffer), None, SimpleNamespace(input_overflow=overflow))
        buffer[:] = 0


@pytest.fixture(autouse=True)
def proc_directory(tmp_path, monkeypatch):
    monkeypatch.setattr(alsa, "PROC_DIRECTORY", tmp_path / "proc")
    monkeypatch.setattr(alsa, "DEVICE_DIRECTORY", tmp_path / "snd")
    return tmp_path / "proc"


@pytest.fixture
def portaudio(monkeypatch):
    fake = FakePortAudio(
        ("HDMI output", 0, 48000, []),
        ("Built-in", 2, 48000, [(48000, 1), (48000, 2)]),
        ("USB Audio", 2, 96000, [(44100, 2)]),
        ("USB Audio Array", 6, 16000, [(16000, 6)]),
        ("Headset", 1, 8000, [(8000, 1)]),
        ("Busy", 2, 48000, []),
    )
    monkeypatch.setitem(sys.modules, "sounddevice", fake)
    return fake


def read_seconds(chunks, seconds):
    """Return the next `seconds` of samples from the iterator `chunks`."""
    samples = []
    while sum(map(len, samples)) < seconds * 16000:
        samples.append(next(chunks))
    return np.concatenate(samples)


def test_devices_lists_only_inputs(portaudio):
    assert devices()[0] == Device(1, "Built-in", "ALSA", 2, 48000, default=True)
    assert [device.default for device in devices()] == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("requested", "index"), [(None, 1), ("array", 3), ("usb audio", 2), ("4", 4), (5, 5)]
)
def test_microphone_selects_device_by_index_or_name(portaudio, requested, index):
    assert Microphone(requested).device.index == index


@pytest.mark.parametrize(
    ("requested", "channel", "cause"),
    [
        ("usb", None, 'several .* 2 "USB Audio", 3 "USB Audio Array"$'),
        ("hdmi", None, 'no microphone matches "hdmi".*"Built-in"'),
        ("built", 3, "no channel 3; choose one from 1 to 2"),
        ("busy", None, r'"Busy" \(Device unavailable\)'),
    ],
)
def test_microphone_reports_unusable_device(portaudio, requested, channel, cause):
    with pytest.raises(DeviceError, match=cause), Microphone(requested, channel=channel):
        pass


def test_microphone_reports_absence_of_devices(portaudio):
    portaudio.hardware = portaudio.hardware[:1]
    with pytest.raises(DeviceError, match="no microphone was found"):
        Microphone()


@pytest.mark.parametrize(
    ("requested", "channel", "gains"),
    [
        ("Built-in", None, [0, 0.5]),
        ("USB Audio", 1, [0.5, 0.9]),
        ("Array", 5, [0.1, 0.1, 0.1, 0.1, 0.5, 0.1]),
        ("Headset", None, [0.5]),
    ],
)
def test_microphone_converts_device_format(portaudio, requested, channel, gains):
    with Microphone(requested, channel=channel) as microphone:
        portaudio.deliver_tone(1.5, gains)
        samples = read_seconds(iter(microphone), 1)
    expected = 16384 * np.sin(2 * np.pi * 500 * np.arange(len(samples)) / 16000)
    assert samples.dtype == np.int16
    assert np.abs(samples - expected)[800:].max() < 4
    assert not portaudio.active


def test_microphone_rejects_iteration_outside_with_block(portaudio):
    with Microphone() as closed_microphone:
        pass
    for microphone in (Microphone(), closed_microphone):
        with pytest.raises(DeviceError, match="inside a `with` block"):
            next(iter(microphone))


def test_microphone_warns_of_narrowband_device(portaudio, caplog):
    with Microphone("Headset"):
        assert "only 8000 Hz" in caplog.text


def test_microphone_counts_overflows_and_logs_twice(portaudio, caplog):
    with Microphone() as microphone:
        portaudio.deliver_tone(0.06, [0.5, 0.5], overflow=True)
        portaudio.deliver_tone(1, [0.5, 0.5])
        read_seconds(iter(microphone), 0.5)
    assert microphone.overflows == 3
    assert len(caplog.messages) == 2
    assert "3 times" in caplog.messages[1]


def test_microphone_replaces_dropped_audio_with_silence(portaudio):
    with Microphone("Array", channel=1) as microphone:
        chunks = iter(microphone)
        portaudio.deliver_tone(45, [0.5] * 6)
        assert np.abs(read_seconds(chunks, 30)).max() == 16384
        portaudio.deliver_tone(1, [0.25] * 6)
        later_samples = read_seconds(chunks, 16)
    assert microphone.overflows == 1
    assert not later_samples[: 15 * 16000].any()
    assert later_samples[15 * 16000 :].max() == 8192


def test_microphone_warns_once_when_muted(portaudio, caplog):
    with Microphone() as microphone:
        portaudio.deliver_tone(12, [0, 0])
        read_seconds(iter(microphone), 11)
    assert len(caplog.messages) == 1
    assert "muted" in caplog.text


@pytest.mark.parametrize("is_stream_active", [False, True])
def test_microphone_raises_after_last_chunk_of_unplugged_device(portaudio, is_stream_active):
    with Microphone("Array", channel=1) as microphone:
        portaudio.deliver_tone(0.1, [0.5] * 6)
        portaudio.active = is_stream_active
        chunks = iter(microphone)
        assert sum(map(len, itertools.islice(chunks, 5))) == 1600
        with pytest.raises(DeviceError, match='"USB Audio Array" stopped'):
            next(chunks)


BUSY_NAME = "USB PnP Sound Device: USB Audio (hw:1,0)"
FREE_NAME = "USB Camera: USB Audio (hw:2,0)"
BUSY_MESSAGE = f'"{BUSY_NAME}" is in use by process 812 (whovox)'


@pytest.fixture
def busy_card(portaudio, proc_directory):
    """Card 1 is busy, so PortAudio omits it and makes card 2 the default. Returns its status."""
    files = {
        "asound/cards": (
            " 0 [vc4hdmi        ]: vc4-hdmi - vc4-hdmi\n"
            "                      vc4-hdmi\n"
            " 1 [Device         ]: USB-Audio - USB PnP Sound Device\n"
            "                      USB PnP Sound Device at usb-1.3, full speed\n"
            " 2 [Camera         ]: USB-Audio - USB Camera\n"
            "                      USB Camera at usb-1.4, high speed\n"
        ),
        "asound/pcm": (
            "00-00: MAI PCM : MAI PCM : playback 1\n"
            "01-00: USB Audio : USB Audio : playback 1 : capture 1\n"
            "02-00: USB Audio : USB Audio : capture 1\n"
        ),
        "asound/card1/pcm0c/sub0/status": "state: RUNNING\nowner_pid   : 812\n",
        "asound/card2/pcm0c/sub0/status": "closed\n",
        "812/comm": "whovox\n",
    }
    for relative_path, text in files.items():
        (path := proc_directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    portaudio.hardware = [(BUSY_NAME, 0, 48000, []), (FREE_NAME, 1, 48000, [(48000, 1)])]
    return proc_directory / "asound/card1/pcm0c/sub0/status"


@pytest.mark.parametrize("requested", [None, "PnP", "USB", "hw:1,0", 0, "shared_mic"])
def test_microphone_reports_owner_of_busy_device(busy_card, requested):
    with pytest.raises(DeviceError) as error_info:
        Microphone(requested)
    assert BUSY_MESSAGE in str(error_info.value)


def test_microphone_reports_owner_of_only_device(portaudio, busy_card):
    portaudio.hardware.pop()
    with pytest.raises(DeviceError, match="in use by process 812"):
        Microphone()


def test_microphone_rejects_fallback_after_busy_device_is_released(busy_card):
    devices()
    busy_card.write_text("closed\n")  # PortAudio's list still omits the device.
    with pytest.raises(DeviceError, match="default microphone is unavailable"):
        Microphone()


def test_microphone_reports_owner_when_open_fails(portaudio, busy_card):
    portaudio.hardware[0] = (BUSY_NAME, 1, 48000, [])
    with pytest.raises(DeviceError, match="in use by process 812"), Microphone("PnP"):
        pass


@pytest.mark.parametrize(("requested", "index"), [(None, 3), ("camera", 1), ("pnp", 2), (1, 1)])
def test_microphone_selects_available_device_beside_busy_one(
    portaudio, busy_card, requested, index
):
    portaudio.hardware += [("pnp_shared", 2, 48000, []), ("default", 2, 48000, [])]
    portaudio.default.device = (3, 0)
    assert Microphone(requested).device.index == index


def test_microphone_reports_inaccessible_device_node(busy_card):
    busy_card.write_text("closed\n")
    with pytest.raises(DeviceError, match=r"access to .*pcmC1D0c; add this user to the audio"):
        Microphone("PnP")
    assert Microphone().device.name == FREE_NAME


def test_devices_command_reports_busy_device(run_cli, busy_card):
    result = run_cli("devices", "--json")
    assert [(record["name"], record["default"]) for record in result.records] == [
        (FREE_NAME, False)
    ]
    assert BUSY_MESSAGE in result.stderr


def test_devices_reports_missing_sound_server(tmp_path, monkeypatch):
    # The arguments that sounddevice raises with PortAudio's PulseAudio backend and no server.
    (tmp_path / "sounddevice.py").write_text(
        "class PortAudioError(Exception): pass\n"
        "raise PortAudioError('Error initializing PortAudio: Unanticipated host error', -9999,"
        """ (-10000, -1, "PulseAudio_Initialize: Can't connect to server"))"""
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "sounddevice", raising=False)
    with pytest.raises(DeviceError, match="cannot connect to a sound server"):
        devices()
