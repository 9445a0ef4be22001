"""Times each feature through the CLI, Python and C, on small and large input, for docs/speed.md.

A time is the minimum wall-clock time of a few runs, with 20 speakers unless stated. For a command
that reads files, the time of only decoding them is given too. It needs gcc and 3 GB of disk space.
The status is 1 if a time exceeds its limit in MAX_SECONDS.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from pathlib import Path

import numpy as np
import soundfile
import trials

import whovox
import whovox_export
from whovox import Enrolment, Model
from whovox.audio import SAMPLE_RATE

LONG_FILE_HOURS = 10
MAX_SECONDS = {"`--help`": 0.3, "`identify`, one clip": 1.5, "`enroll`, 1,000 enrolled": 2}
DECODE_COMMAND = '''python -c "import sys, soundfile
[0 for file in sys.argv[1:] for _ in soundfile.blocks(file, 2**17, dtype='int16')]"'''
# It makes the following command run on a copy of the package that has no compiled kernels.
COLD_CACHE_PREFIX = f"""rm -rf new; mkdir new; cp -r '{Path(whovox.__file__).parent}' new
find new -name __pycache__ -prune -exec rm -r {{}} +; XDG_CACHE_HOME=$PWD/new PYTHONPATH=new"""


def time_function(function, max_run_count=3):
    """Return the minimum time of up to `max_run_count` runs. No run starts after 5 s in total."""
    durations = []
    while len(durations) < max_run_count and sum(durations) < 5:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def time_command(command, max_run_count=3):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "WHOVOX_MODEL": "model.wvx", "WHOVOX_CACHE": "cache"}
    options = {"shell": True, "env": environment, "check": True, "capture_output": True}
    return time_function(lambda: subprocess.run(command, **options), max_run_count)


def time_stream(model, samples, chunk_length, rate=SAMPLE_RATE):
    stream, starts = model.stream(rate=rate), range(0, len(samples), chunk_length)
    return time_function(
        lambda: [stream.push(samples[start : start + chunk_length]) for start in starts]
    )


def write_inputs(clips):
    """Write the input files to the working directory, and return one hour of samples."""
    Path("clips").mkdir()
    for index in range(1000):
        soundfile.write(f"clips/{index}.flac", clips[index % len(clips)], SAMPLE_RATE)
    hour = np.resize(np.concatenate(clips), 3600 * SAMPLE_RATE)
    with (
        soundfile.SoundFile("long.wav", "w", SAMPLE_RATE, 1) as wav_file,
        Path("long.raw").open("wb") as raw_file,
    ):
        for _ in range(LONG_FILE_HOURS):
            wav_file.write(hour)
            hour.tofile(raw_file)
    stereo = np.repeat(hour[: 600 * SAMPLE_RATE, None], 3, 0).repeat(2, 1)
    soundfile.write("stereo.wav", stereo, 48000)
    os.sync()  # Otherwise the first commands would wait for the disk.
    return hour


def time_model_operations(model, hour, clip):
    """Return the seconds of each operation that depends on the base, by label."""
    model.save("model.wvx")
    large_model, enrolment = Model.load("model.wvx"), Enrolment(model.base, check_speakers=False)
    enrolment.add(hour[: 20 * SAMPLE_RATE], rate=SAMPLE_RATE)
    for index in range(1000 - len(model.speakers)):
        large_model.add(str(index), enrolment)
    large_model.save("large.wvx")
    whovox_export.export(model, "library")
    compile_command = "gcc -O2 -Ilibrary/include library/src/*.c library/examples/listen.c"
    time_command(f"{compile_command} -o plain && {compile_command} -march=native -o native", 1)
    hour.tofile("hour.raw")

    commands = {
        "`identify`, one clip": "identify clips/0.flac",
        "`identify`, 1,000 FLAC clips": "identify clips/*.flac",
        "`identify`, 10 minutes of 48 kHz stereo": "identify stereo.wav",
        f"`identify`, {LONG_FILE_HOURS} hours of WAV": "identify long.wav",
        f"`listen -`, {LONG_FILE_HOURS} hours": "listen - <long.raw",
        "`enroll`, 1,000 enrolled": "enroll new clips/[1-5].flac --model large.wvx",
        "`export --format c`": "export --format c -o library",
        "`profile --target cortex-m4`": "profile --target cortex-m4",
    }
    return {label: time_command(f"whovox {command}") for label, command in commands.items()} | {
        "Python: `identify`, one clip": time_function(
            lambda: model.identify(clip, rate=SAMPLE_RATE), 50
        ),
        "Python: an hour in 10 ms chunks": time_stream(model, hour, 160),
        "Python: the same, as float32": time_stream(model, hour / np.float32(2**15), 160),
        "Python: the same, at 48 kHz": time_stream(model, hour.repeat(3), 480, 48000),
        "Python: an hour in 1 s chunks": time_stream(model, hour, SAMPLE_RATE),
        "Python: the same, 1,000 enrolled": time_stream(large_model, hour, SAMPLE_RATE),
        "C: `listen.c`, an hour, `gcc -O2`": time_command("./plain <hour.raw"),
        "C: the same, with `-march=native`": time_command("./native <hour.raw"),
    }


def time_other_operations(speech_directory):
    """Return the seconds of each operation that is timed once for all bases, by label."""
    corpus = f"'{speech_directory / 'train/librispeech-short'}'"
    commands = {
        "`--help`": "whovox --help",
        "the first `identify`, which compiles": f"{COLD_CACHE_PREFIX} whovox identify clips/0.flac",
        "only decoding the 1,000 FLAC clips": f"{DECODE_COMMAND} clips/*.flac",
        f"only decoding the {LONG_FILE_HOURS} hours": f"{DECODE_COMMAND} long.wav",
        "only decoding 0.8 hours of Opus": f"{DECODE_COMMAND} $(find {corpus} -name '*.opus')",
        "`sketch add`, on that Opus": f"rm -rf cache a.wvs; whovox sketch add a.wvs {corpus}",
        "`train --runs 1`, on that Opus": f"rm -rf cache; whovox train {corpus} --runs 1 -o a.wvx",
    }
    return {label: time_command(command) for label, command in commands.items()}


def main():
    arguments = trials.parse_arguments(__doc__)
    speech_directory = arguments.speech.absolute()
    enrolment = trials.read_clips(speech_directory, "enroll")
    clips = [samples for _, samples in trials.read_clips(speech_directory, "other-session")]
    names = list(dict(enrolment))[: trials.CANDIDATE_COUNT]
    models = [trials.build_model(base, enrolment, names) for base in arguments.bases]
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        hour = write_inputs(clips)
        columns = [time_model_operations(model, hour, clips[0]) for model in models]
        other_times = time_other_operations(speech_directory)
    rows = [[label, *(f"{column[label]:.3g}" for column in columns)] for label in columns[0]]
    trials.print_table(["Seconds", *arguments.bases], rows)
    rows = [[label, f"{seconds:.3g}"] for label, seconds in other_times.items()]
    trials.print_table(["Operation", "Seconds"], rows)
    return any(
        times.get(label, 0) > max_seconds
        for times in (*columns, other_times)
        for label, max_seconds in MAX_SECONDS.items()
    )


if __name__ == "__main__":
    sys.exit(main())
