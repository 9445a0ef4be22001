"""The control socket's location, messages and client.

The client sends one JSON line, an `EnrolmentRequest`. The proxy answers with lines of "progress",
and then a "report" or an "error". Closing the connection cancels the enrolment.
"""

import json
import os
import socket
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from whovox import ADVISED_SPEECH_SECONDS, EnrolmentReport
from whovox_serve.errors import ServeError

_MAX_ADDRESS_BYTES = 103  # of `sun_path`, on any platform


@dataclass(frozen=True)
class EnrolmentRequest:
    name: str
    replace: bool = False
    base: str | None = None  # the file of a new model's base
    target_seconds: float = ADVISED_SPEECH_SECONDS
    timeout_seconds: float = 300
    force: bool = False


@dataclass(frozen=True)
class EnrolmentProgress:
    command_count: int
    selected_count: int
    seconds: float  # of speech in the selected commands
    target_seconds: float


def get_socket_path(model_path: Path) -> Path:
    target_path = model_path.resolve()
    return target_path.with_name(f".{target_path.name}.sock")


@contextmanager
def open_socket_address(path: Path) -> Generator[str]:
    """Yield the address of the socket at `path`. Linux reaches a long one through /proc."""
    if not hasattr(socket, "AF_UNIX"):
        raise OSError("this platform has no Unix sockets")
    if len(os.fsencode(path)) <= _MAX_ADDRESS_BYTES:
        yield str(path)
        return
    descriptor = os.open(path.parent, os.O_RDONLY)
    try:
        yield f"/proc/self/fd/{descriptor}/{path.name}"
    finally:
        os.close(descriptor)


def encode_message(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def request_enrolment(
    model_path: Path, request: EnrolmentRequest, on_progress: Callable[[EnrolmentProgress], None]
) -> EnrolmentReport:
    """Have the proxy of `model_path` enroll a speaker, and block until it has finished."""
    socket_path = get_socket_path(model_path)
    try:
        with open_socket_address(socket_path) as address, socket.socket(socket.AF_UNIX) as client:
            client.connect(address)
            connection = client.makefile("rwb")  # It keeps the socket open.
    except OSError as error:
        raise ServeError(
            f"cannot reach `whovox serve` at {socket_path}: {error.strerror or error}; "
            "start it with the same model, and run this command as the model's owner"
        ) from error
    with suppress(ConnectionResetError), connection:
        connection.write(encode_message(**asdict(request)))
        connection.flush()
        for line in connection:
            match json.loads(line):
                case {"progress": fields}:
                    on_progress(EnrolmentProgress(**fields))
                case {"report": fields}:
                    return EnrolmentReport(**fields)
                case {"error": message}:
                    raise ServeError(message)
    raise ServeError("`whovox serve` stopped during the enrolment; start it, and enroll again")
