"""The exceptions that whovox raises. Each message names the cause and a remedy."""


class WhovoxError(Exception):
    """The base class of whovox's exceptions."""


class AudioError(WhovoxError):
    """A file or an array cannot be read as audio."""


class DeviceError(WhovoxError):
    """A microphone is missing, cannot be opened or stopped delivering audio."""


class ModelError(WhovoxError):
    """A model file is missing, corrupt or of a newer version, or a file cannot be written."""


class SpeakerError(WhovoxError):
    """A speaker's name is invalid or not enrolled, or the model is full."""


class TooLittleSpeechError(WhovoxError):
    """An enrolment has less than the minimum duration of speech."""


class SpeakerMismatchError(SpeakerError):
    """An enrolment has the speech of two speakers, or of another speaker than the name has."""


class TranscriptError(WhovoxError):
    """A transcript is not valid Whisper JSON, SRT or WebVTT."""
