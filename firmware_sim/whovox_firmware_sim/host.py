"""Measures a model's latency, speed and memory on the host, through the Python API."""

import math
import sys
import time
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from whovox import Model
from whovox.audio import SAMPLE_RATE, Audio
from whovox.kernels.state import State
from whovox_firmware_sim.workloads import load_workload, split_chunks

CHUNK_LENGTH = SAMPLE_RATE // 50  # samples: 20 ms, as a microphone delivers them
MIN_CHUNK_COUNT = 5000  # The audio is repeated to this count, for a stable 99th percentile.


@dataclass(frozen=True, kw_only=True, eq=False)
class HostProfile:
    """Measured times, which vary between runs, and memory. The field names are JSON keys."""

    target: str = "host"
    speakers: int
    audio_seconds: float
    chunk_ms: float
    latency_us: dict[str, float]  # of `Stream.push`: p50, p90, p99 and max
    real_time_factor: float  # CPU time divided by the audio's duration
    state_bytes: int
    peak_memory_bytes: int | None  # of the whole process, including Python
    latencies_us: np.ndarray = field(repr=False)

    def describe(self) -> dict[str, Any]:
        """Return the figures as a JSON object."""
        return {item.name: getattr(self, item.name) for item in fields(self) if item.repr}


def profile_host(
    model: Model, audio: Audio | None = None, *, rate: int | None = None
) -> HostProfile:
    """Time each 20 ms chunk of `audio` in a stream. The arguments are as for `profile_device`."""
    samples, stream = load_workload(audio, rate), model.stream()
    chunks = split_chunks(samples, CHUNK_LENGTH)
    repeat_count = math.ceil(MIN_CHUNK_COUNT / len(chunks))
    latencies_us, start_cpu_time = [], time.thread_time()
    for chunk in chunks * repeat_count:
        start_time = time.perf_counter()
        stream.push(chunk)
        latencies_us.append(1e6 * (time.perf_counter() - start_time))
    cpu_seconds = time.thread_time() - start_cpu_time
    percentiles = np.percentile(latencies_us, [50, 90, 99, 100]).round(1).tolist()
    return HostProfile(
        speakers=len(model.speakers),
        audio_seconds=round(len(samples) / SAMPLE_RATE, 2),
        chunk_ms=1000 * CHUNK_LENGTH / SAMPLE_RATE,
        latency_us=dict(zip(("p50", "p90", "p99", "max"), percentiles, strict=True)),
        real_time_factor=float(f"{cpu_seconds * SAMPLE_RATE / (repeat_count * len(samples)):.3g}"),
        state_bytes=State.get_dtype().itemsize + 4 * len(model.speakers),
        peak_memory_bytes=_get_peak_memory_bytes(),
        latencies_us=np.array(latencies_us),
    )


def _get_peak_memory_bytes() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    unit_bytes = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit_bytes
