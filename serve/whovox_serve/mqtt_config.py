"""The MQTT settings. No message here repeats the URL, which could contain a password."""

import os
import re
import ssl
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from whovox_serve.errors import ServeError

PASSWORD_VARIABLE = "WHOVOX_MQTT_PASSWORD"
_DEFAULT_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True)
class MqttConfig:
    host: str
    port: int
    device_name: str = "whovox"
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls_context: ssl.SSLContext | None = None
    retain: bool = False

    @classmethod
    def parse(
        cls,
        url: str,
        *,
        device_name: str = "whovox",
        password_path: Path | None = None,
        ca_path: Path | None = None,
        retain: bool = False,
    ) -> Self:
        """Return the settings for `url`. The password defaults to PASSWORD_VARIABLE's value."""
        try:
            parts = urlsplit(url)
            default_port = _DEFAULT_PORTS[parts.scheme]
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port or default_port
        except KeyError, ValueError:
            host = ""
        if not host or parts.path.strip("/") or parts.query or parts.fragment:
            raise ServeError("the MQTT URL is invalid; expected mqtt[s]://[USER@]HOST[:PORT]")
        if parts.password is not None:
            raise ServeError(
                "the MQTT URL contains a password, which other users can see in the process list; "
                f"set {PASSWORD_VARIABLE}, or use --mqtt-password-file"
            )
        password = _read_password(password_path)
        if password and not parts.username:
            raise ServeError("an MQTT password needs a user, as in mqtt://USER@HOST")
        if ca_path and parts.scheme != "mqtts":
            raise ServeError("a CA certificate needs TLS, so start the MQTT URL with mqtts://")
        tls_context = _create_tls_context(ca_path) if parts.scheme == "mqtts" else None
        username = unquote(parts.username) if parts.username else None
        return cls(host, port, device_name, username, password, tls_context, retain)

    @property
    def device_id(self) -> str:
        """The device's name in the characters that a discovery topic allows."""
        device_id = re.sub("[^a-z0-9]+", "_", self.device_name.lower())
        if self.device_name.isascii() and device_id:
            return device_id
        return f"{device_id}{zlib.crc32(os.fsencode(self.device_name)):08x}"


def _read_password(path: Path | None) -> str | None:
    if path is None:
        return os.environ.get(PASSWORD_VARIABLE) or None
    try:
        return path.read_text(encoding="utf-8-sig").rstrip("\n")
    except OSError as error:
        raise ServeError(f"the password file {path} is unreadable: {error.strerror}") from error
    except UnicodeError:
        raise ServeError(f"the password file {path} is not UTF-8; save it as UTF-8") from None


def _create_tls_context(ca_path: Path | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_path)
    except OSError as error:
        raise ServeError(f"{ca_path} is not a readable PEM certificate: {error}") from error
    if ca_path:
        # A CA from `openssl req -x509` has no keyUsage extension, which strict mode requires.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
