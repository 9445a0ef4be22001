"""Prints the latency, memory and fault tables of docs/proxy.md, and fails if one misses its bar.

The proxy has one core. The satellites, the upstream and Mosquitto share the others. Linux only.
"""

import argparse
import asyncio
import itertools
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import proxy_processes
from proxy_processes import Service, find_mosquitto
from trials import print_table
from wyoming.asr import Transcribe
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import async_read_event

import whovox_cli
from whovox import Model
from whovox.audio import SAMPLE_RATE, read_audio
from whovox.base import DEFAULT_BASE
from whovox_serve.framing import encode_event

SATELLITE_COUNT = 32
COMMAND_SECONDS = 2
CHUNK_SECONDS = 0.01  # as from Home Assistant
LATENCY_ROUNDS = 3
MAX_ADDED_MILLISECONDS = 10
MAX_GROWTH_MEGABYTES = 2
AUDIO_FORMAT = SAMPLE_RATE, 2, 1
NAMES = ("Linda", "John", "Cori")

command_ids = map(str, itertools.count())


def encode_chunks(samples, chunk_seconds):
    chunks = np.split(samples, round(COMMAND_SECONDS / chunk_seconds))
    return [encode_event(AudioChunk(*AUDIO_FORMAT, bytes(chunk)).event()) for chunk in chunks]


async def send_command(port, name, chunks, interval_seconds=0, *, vanishes=False):
    """Return the command's outcome, and the seconds from `audio-stop` to the answer."""
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with closing(writer):
        writer.write(encode_event(Transcribe(command_id := next(command_ids)).event()))
        writer.write(encode_event(AudioStart(*AUDIO_FORMAT).event()))
        start_time = time.perf_counter()
        for index, chunk in enumerate(chunks, 1):
            writer.write(chunk)
            if vanishes and index > len(chunks) / 2:
                writer.write(chunk[:100])
                writer.transport.abort()
                return "client vanished", None
            if interval_seconds:
                await asyncio.sleep(start_time + index * interval_seconds - time.perf_counter())
        stop_time = time.perf_counter()
        writer.write(encode_event(AudioStop().event()))
        try:
            event = await asyncio.wait_for(async_read_event(reader), 10)
        except OSError:
            event = None
        seconds = time.perf_counter() - stop_time
    if event is None:
        return "lost", seconds
    if event.type == "error":
        return "error", seconds
    speaker = event.data.get("context", {"speaker": name})["speaker"]  # The upstream gives none.
    return "correct" if (event.data["text"], speaker) == (command_id, name) else "wrong", seconds


async def run_satellites(run_satellite):
    results = await asyncio.gather(*map(run_satellite, range(SATELLITE_COUNT)))
    return [result for satellite_results in results for result in satellite_results]


async def measure_latency(proxy, upstream, commands, seconds):
    """Alternate between the two routes, so that both meet the same load on the machine."""
    chunks = {name: encode_chunks(commands[name], CHUNK_SECONDS) for name in NAMES}
    rng, latencies = random.Random(0), {upstream: [], proxy: []}
    command_count = max(round(seconds / LATENCY_ROUNDS / COMMAND_SECONDS), 1)
    start_cpu_seconds, start_queue_seconds = proxy.get_cpu_seconds(), proxy.get_run_queue_seconds()
    for _, service in itertools.product(range(LATENCY_ROUNDS), latencies):

        async def run_satellite(_, port=service.port):
            await asyncio.sleep(rng.uniform(0, COMMAND_SECONDS))
            names = rng.choices(NAMES, k=command_count)
            return [await send_command(port, name, chunks[name], CHUNK_SECONDS) for name in names]

        results = await run_satellites(run_satellite)
        assert {outcome for outcome, _ in results} == {"correct"}
        latencies[service] += [1000 * latency for _, latency in results]
    direct, proxied = (np.percentile(values, [50, 99]) for values in latencies.values())
    rows = {"directly": direct, "through the proxy": proxied, "added": proxied - direct}
    print_table(
        [f"Milliseconds, {len(latencies[proxy])} commands", "Median", "99th percentile"],
        [[label, *(f"{value:.2f}" for value in values)] for label, values in rows.items()],
    )
    audio_seconds = len(latencies[proxy]) * COMMAND_SECONDS
    load = (proxy.get_cpu_seconds() - start_cpu_seconds) / audio_seconds
    print(f"The proxy uses {load:.2%} of a core for each satellite that is sending.")
    queue_seconds = proxy.get_run_queue_seconds() - start_queue_seconds
    print(f"It waited {queue_seconds:.1f} s in all while other programs had its core.\n")
    return rows["added"][1] <= MAX_ADDED_MILLISECONDS


async def measure_memory(proxy, commands, command_count):
    chunks = {name: encode_chunks(commands[name], 0.2) for name in NAMES}
    rows, batch_size = [], -(-command_count // (5 * SATELLITE_COUNT))

    async def run_satellite(index):
        name = NAMES[index % len(NAMES)]
        return [await send_command(proxy.port, name, chunks[name]) for _ in range(batch_size)]

    for batch in range(1, 6):
        assert {outcome for outcome, _ in await run_satellites(run_satellite)} == {"correct"}
        await asyncio.sleep(0.5)
        total_count = batch * batch_size * SATELLITE_COUNT
        rows.append(
            [total_count, round(proxy.get_resident_megabytes(), 1), proxy.count_descriptors()]
        )
    print_table(["Commands", "Resident MB", "File descriptors"], rows)
    return rows[-1][1] - rows[0][1] <= MAX_GROWTH_MEGABYTES


async def measure_faults(proxy, upstream, broker, commands):
    """An error is valid only for a command that overlaps an outage of the upstream."""
    chunks = {name: encode_chunks(commands[name], 0.1) for name in NAMES}
    rng, rows, is_valid = random.Random(0), [], True
    for label, service in {"broker": broker, "upstream": upstream}.items():
        outages = []

        async def restart_service(service=service, outages=outages):
            for _ in range(3):
                await asyncio.sleep(1.5)
                outages.append(outage := [time.monotonic(), np.inf])
                service.kill_process()
                await asyncio.sleep(0.3)
                await asyncio.to_thread(service.start_process)
                outage[1] = time.monotonic()
            await asyncio.sleep(1.5)

        restarts = asyncio.create_task(restart_service())

        async def run_satellite(_, restarts=restarts, outages=outages, service=service):
            outcomes = []
            while not restarts.done():
                name, start_time, vanishes = rng.choice(NAMES), time.monotonic(), rng.random() < 0.1
                outcome, _ = await send_command(
                    proxy.port, name, chunks[name], 0.02, vanishes=vanishes
                )
                has_outage = service is upstream and any(end > start_time for _, end in outages)
                outcomes.append("lost" if outcome == "error" and not has_outage else outcome)
            return outcomes

        counts = Counter(await run_satellites(run_satellite))
        await restarts
        outcomes = ("correct", "client vanished", "error", "lost", "wrong")
        rows.append([label, *(counts[outcome] for outcome in outcomes)])
        is_valid &= counts["correct"] > 0 and counts["lost"] == counts["wrong"] == 0
    print_table(["Killed three times", *map(str.capitalize, outcomes)], rows)
    return is_valid


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default=DEFAULT_BASE, help="a base's name or file")
    parser.add_argument("--seconds", type=float, default=60, help="of commands on each route")
    parser.add_argument("--commands", type=int, default=10_000, help="for the memory table")
    arguments = parser.parse_args()
    model, commands = Model(arguments.base), {}
    for name in NAMES:
        samples = read_audio(Path(whovox_cli.__file__).with_name("voices") / f"{name}.opus")
        model.enroll(name, samples, rate=SAMPLE_RATE)
        commands[name] = samples[: COMMAND_SECONDS * SAMPLE_RATE]
    *other_cpus, proxy_cpu = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, other_cpus := other_cpus or [proxy_cpu])
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model.save(directory / "model.wvx")

        def start_service(cpus, *command):
            return stack.enter_context(Service(command, cpus, directory / "log"))

        # Without a configuration file, Mosquitto listens only on loopback.
        broker = start_service(other_cpus, find_mosquitto(), "-p", "{port}")
        upstream = start_service(other_cpus, sys.executable, proxy_processes.__file__, "{port}")
        proxy = start_service(
            [proxy_cpu],
            *(sys.executable, "-m", "whovox_cli", "serve", "--model", directory / "model.wvx"),
            *("--uri", "tcp://127.0.0.1:{port}", "--upstream", f"tcp://127.0.0.1:{upstream.port}"),
            *("--mqtt", f"mqtt://127.0.0.1:{broker.port}"),
        )
        results = {
            "latency": asyncio.run(measure_latency(proxy, upstream, commands, arguments.seconds)),
            "memory": asyncio.run(measure_memory(proxy, commands, arguments.commands)),
            "faults": asyncio.run(measure_faults(proxy, upstream, broker, commands)),
        }
        _, marker, traceback = (directory / "log").read_text().partition("Traceback")
        if marker:
            sys.exit(marker + traceback[:4000])
    if failures := [name for name, is_met in results.items() if not is_met]:
        sys.exit(f"missed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
