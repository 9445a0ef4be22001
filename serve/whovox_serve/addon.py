"""The Home Assistant add-on's launcher: runs `whovox serve` with the add-on's options.

Home Assistant's `hassio.app_stdin` action writes a line of JSON to stdin, which can enroll, forget
or list speakers if the option `allow_enrolment` is set.
"""

import json
import logging
import os
import signal
import socket
import subprocess
import sys
import threading
import time
import urllib.request
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

from whovox_serve.mqtt_config import PASSWORD_VARIABLE

_WHOVOX_COMMAND = (sys.executable, "-m", "whovox_cli")
_UNKNOWN_SPEAKER_FLAGS = {"reject": ["--reject-unknown"], "closed_set": ["--closed-set"]}

_logger = logging.getLogger("whovox.serve")


def run_addon(options_path: Path, supervisor_url: str, host: str, port: int) -> int:
    """Run the proxy on `host` and `port` until SIGTERM, and return its exit status."""
    options = json.loads(options_path.read_bytes())
    arguments = ["serve", "--uri", f"tcp://{host}:{port}", "--upstream", options["upstream"]]
    arguments += _UNKNOWN_SPEAKER_FLAGS.get(options["unknown_speakers"], [])
    arguments += ["--tag"] if options["tag"] else []
    if "threshold" in options and options["unknown_speakers"] != "closed_set":
        arguments.append(f"--threshold={options['threshold']}")
    environment = dict(os.environ)
    if broker := _call_supervisor(f"{supervisor_url}/services/mqtt"):
        scheme = "mqtts" if broker.get("ssl") else "mqtt"
        username = quote(broker.get("username", ""), safe="")
        arguments += ["--mqtt", f"{scheme}://{username}@{broker['host']}:{broker['port']}"]
        environment[PASSWORD_VARIABLE] = broker.get("password", "")
    else:
        _logger.warning("there is no sensor; start the Mosquitto add-on, and restart this one")
    command = [*_WHOVOX_COMMAND, *arguments]
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL) as server:
        signal.signal(signal.SIGTERM, lambda *_: server.terminate())
        threading.Thread(target=_run_requests, args=[options], daemon=True).start()
        if _wait_until_listening(server, port):
            config = {"uri": f"tcp://{socket.gethostname()}:{port}"}
            _call_supervisor(
                f"{supervisor_url}/discovery", {"service": "wyoming", "config": config}
            )
    return server.returncode


def parse_request(line: bytes) -> list[str] | None:
    """Return the arguments of `whovox` for a `line` of stdin, or None if it is invalid."""
    with suppress(ValueError):
        match json.loads(line):
            case {"enroll": str(name), **rest}:
                flags = ["--replace"] if rest.get("replace") is True else []
                return ["enroll", "--satellite", *flags, "--", name]
            case {"forget": str(name)}:
                return ["forget", "--", name]
            case "speakers":
                return ["speakers"]
    return None


def _run_requests(options: Mapping[str, Any]) -> None:
    # Unbuffered, because a daemon thread must not hold the lock of sys.stdin at exit.
    for line in os.fdopen(0, "rb", buffering=0, closefd=False):
        if not options["allow_enrolment"]:
            _logger.warning("the input was ignored; set the option allow_enrolment")
        elif arguments := parse_request(line):
            subprocess.run([*_WHOVOX_COMMAND, *arguments], stdin=subprocess.DEVNULL)
        else:
            _logger.warning(
                'invalid input; expected {"enroll": NAME}, {"forget": NAME} or "speakers"'
            )


def _wait_until_listening(server: subprocess.Popen[bytes], port: int) -> bool:
    while server.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        time.sleep(0.2)
    return False


def _call_supervisor(url: str, body: Mapping[str, object] | None = None) -> Any:
    """Return the `data` of the response, or None after a failure. A `body` makes it a POST."""
    headers = {
        "Authorization": f"Bearer {os.environ.get('SUPERVISOR_TOKEN')}",
        "Content-Type": "application/json",
    }
    request = urllib.request.Request(url, json.dumps(body).encode() if body else None, headers)
    try:
        with urllib.request.urlopen(request, timeout=10) as response:
            return json.load(response).get("data")
    except (OSError, ValueError) as error:
        _logger.warning("the request to %s failed: %s", url, error)
        return None


if __name__ == "__main__":
    if not (path := Path("/data/options.json")).exists():
        sys.exit(
            "this is not an add-on; give the container a command, such as: whovox serve --help"
        )
    sys.exit(run_addon(path, "http://supervisor", "0.0.0.0", 10350))
