"""The exceptions of the proxy and of the MQTT publisher."""

from whovox.errors import WhovoxError


class ServeError(WhovoxError):
    """A setting is invalid, or an address or the control socket cannot be used."""


class ProtocolError(ServeError):
    """A peer sent a malformed event or exceeded a limit. `code` is that of the `error` event."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
