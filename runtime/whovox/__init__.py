"""Speaker identification on the host.

model = whovox.Model()
model.enroll("Ada", "ada.wav")
model.identify("clip.wav").speaker
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from whovox.errors import (
    AudioError,
    DeviceError,
    ModelError,
    SpeakerError,
    SpeakerMismatchError,
    TooLittleSpeechError,
    WhovoxError,
)

if TYPE_CHECKING:
    from whovox.audio.microphone import Microphone, devices
    from whovox.base import Base
    from whovox.enrolment import ADVISED_SPEECH_SECONDS, MIN_SPEECH_SECONDS, Enrolment
    from whovox.model import Model, default_model_path
    from whovox.results import Decision, EnrolmentReport, Event, Turn, Verdict
    from whovox.stream import Stream

__all__ = [
    "ADVISED_SPEECH_SECONDS",
    "MIN_SPEECH_SECONDS",
    "AudioError",
    "Base",
    "Decision",
    "DeviceError",
    "Enrolment",
    "EnrolmentReport",
    "Event",
    "Microphone",
    "Model",
    "ModelError",
    "SpeakerError",
    "SpeakerMismatchError",
    "Stream",
    "TooLittleSpeechError",
    "Turn",
    "Verdict",
    "WhovoxError",
    "default_model_path",
    "devices",
]


_LAZY_MODULES = ("results", "base", "enrolment", "stream", "model", "audio.microphone")


def __getattr__(name: str) -> Any:
    """Import a public name at its first use, so that `whovox --help` does not import NumPy."""
    if name in __all__:
        for module_name in _LAZY_MODULES:
            if hasattr(module := import_module(f"whovox.{module_name}"), name):
                globals()[name] = getattr(module, name)
                return globals()[name]
    raise AttributeError(f"module 'whovox' has no attribute {name!r}")
