"""The proxy's addresses, options and limits."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from urllib.parse import urlsplit

from whovox_serve.errors import ServeError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, uri: str) -> Self:
        """Return the address in a `uri` of the form tcp://HOST:PORT."""
        try:
            parts = urlsplit(uri)
            if parts.scheme == "tcp" and parts.hostname and parts.port is not None:
                parts.hostname.encode("idna")
                return cls(parts.hostname, parts.port)
        except ValueError:
            pass
        raise ServeError(f"the address is {uri!r}, expected tcp://HOST:PORT")

    @property
    def uri(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"tcp://{host}:{self.port}"


@dataclass(frozen=True)
class Limits:
    """The bounds on each peer. Home Assistant sends 320-byte payloads, for at most 15 s."""

    connection_count: int = 128
    header_bytes: int = 64 << 10
    data_bytes: int = 1 << 20
    payload_bytes: int = 2 << 20
    idle_seconds: float = 60
    command_seconds: float = 300  # of audio, and of elapsed time
    connect_seconds: float = 3
    upstream_seconds: float = 120


@dataclass(frozen=True)
class ProxyConfig:
    address: Address
    upstream: Address
    model_path: Path
    threshold: float | None = None
    closed_set: bool = False
    tag: bool = False
    reject_unknown: bool = False
    advertise: bool = False
    limits: Limits = Limits()
