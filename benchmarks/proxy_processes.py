"""The processes of proxy.py, on loopback ports. As a script, this is the upstream."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from wyoming.asr import Transcript

from whovox_serve.config import Limits
from whovox_serve.framing import READ_SIZE_BYTES, EventParser, encode_event


class Service:
    """A process on `cpus`. `{port}` in its `command` is a free port, which restarts keep."""

    def __init__(self, command, cpus, log_path):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = listener.getsockname()[1]
        self._command = [str(argument).replace("{port}", str(self.port)) for argument in command]
        self._cpus, self._log_path = cpus, log_path

    def __enter__(self):
        self.start_process()
        return self

    def __exit__(self, *_):
        self.kill_process()

    def start_process(self):
        with self._log_path.open("ab") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log)
        os.sched_setaffinity(self.process.pid, self._cpus)
        while self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        sys.exit(f"{self._command[0]} failed: {self._log_path.read_text()}")

    def kill_process(self):
        self.process.kill()
        self.process.wait()

    def get_resident_megabytes(self):
        return int(self._read_statistics()[21]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def get_cpu_seconds(self):
        return sum(map(int, self._read_statistics()[11:13])) / os.sysconf("SC_CLK_TCK")

    def get_run_queue_seconds(self):
        """Return the time for which the process was runnable while another had its core."""
        return int(Path(f"/proc/{self.process.pid}/schedstat").read_text().split()[1]) / 1e9

    def count_descriptors(self):
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def _read_statistics(self):
        return Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()


def find_mosquitto():
    path = shutil.which("mosquitto", path=f"{os.environ['PATH']}:/usr/sbin")
    return path or sys.exit("this benchmark needs mosquitto")


async def answer_command(reader, writer):
    """Answer `audio-stop` at once, with the `transcribe` event's name as the text."""
    parser, text = EventParser(Limits()), ""
    with suppress(OSError):
        while received := await reader.read(READ_SIZE_BYTES):
            for event, _ in parser.parse_events(received):
                if event.type == "transcribe":
                    text = event.data["name"]
                elif event.type == "audio-stop":
                    writer.write(encode_event(Transcript(text).event()))
    writer.close()


async def run_upstream(port):
    server = await asyncio.start_server(answer_command, "127.0.0.1", port)
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(run_upstream(int(sys.argv[1])))
