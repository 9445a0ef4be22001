"""Finds the audio file and the channel in a piped `wav.scp` entry, without running it.

Each program has an allowlist of options: those that change only the container, the sample format,
the sample rate or the channels, which whovox's decoder also converts. Any other is rejected.
"""

import re
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple, Self

from whovox_trainer.errors import CorpusError

_STDERR_REDIRECTION = re.compile(r"\s2>\s*/dev/null(?=[\s|])")
_STDIN = Path("-")
_SAMPLE_RATE = r"[1-9]\d*(\.\d+)?k?"
_CHANNEL = r"[1-9]\d*"

# Maps the regular expression of an option to that of its value, or to None if it takes no value.
type OptionTable = dict[str, str | None]
_FLAC_OPTIONS: OptionTable = {"-[cdsfF]+|--(decode|stdout|silent|totally-silent|force)": None}
_SPH2PIPE_OPTIONS: OptionTable = {"-p": None, "-f": "wav|rif", "-c": "[12]"}
_FFMPEG_GLOBAL_OPTIONS: OptionTable = {
    "-(y|nostdin|nostats|hide_banner|vn)": None,
    "-(v|loglevel|threads)": ".+",
}
_FFMPEG_OUTPUT_OPTIONS: OptionTable = _FFMPEG_GLOBAL_OPTIONS | {
    "-f": "wav",
    "-(acodec|c:a|codec:a)": "pcm_(s16|s24|s32|f32)le",
    "-(ab|b:a)": ".+",  # PCM ignores the bit rate.
    "-ar": _SAMPLE_RATE,
    "-ac": "1",
}
_SOX_INPUT_OPTIONS: OptionTable = {
    r"-(V\d?|q|D|R|G)|--(no-dither|guard)": None,
    "-t|--type": "wav|flac|mp3|ogg|vorbis|opus|sph|nist|aiff?|au",  # These have a header.
}
_SOX_OUTPUT_OPTIONS: OptionTable = _SOX_INPUT_OPTIONS | {
    "-t|--type": "wav|wavpcm",
    "-b|--bits": "16|24|32",
    "-e|--encoding": "signed(-integer)?|float(ing-point)?",
    "-r|--rate": _SAMPLE_RATE,
    "-c|--channels": "1",
}
_SOX_EFFECTS: OptionTable = {
    "remix": f"{_CHANNEL}|-",
    "channels": "1",
    "rate": _SAMPLE_RATE,
    "dither": None,
}


class AudioSource(NamedTuple):
    """An audio file, and the conversions that a pipe applies to it."""

    path: Path
    channel: int | None = None  # The selected channel of the file, counted from 1.
    is_mono: bool = False  # Whether the pipe has selected a channel or downmixed.
    sample_rate: float | None = None  # The lowest rate that the pipe resamples to, in Hz.

    def select_channel(self, channel: int) -> Self:
        """Select a `channel` of the output, counted from 1. Raises ValueError if it has none."""
        if channel < 1 or (self.is_mono and channel > 1):
            raise ValueError(f"the audio has no channel {channel}")
        return self if self.is_mono else self._replace(channel=channel, is_mono=True)


class _Command(NamedTuple):
    input_path: str
    options: list[tuple[str, str]]  # Each option with its value, in order of application.


def parse_pipe(entry: str) -> AudioSource:
    """Return the source of `entry`, a shell pipeline that ends in `|`. Raises CorpusError."""
    source = None
    for program, *arguments in _split_pipeline(entry):
        if (name := Path(program).name) not in _PARSERS:
            raise CorpusError(
                f"this is a pipe through {program!r}, expected one of {', '.join(_PARSERS)}"
            )
        try:
            command = _PARSERS[name](arguments)
            input_path = Path(command.input_path)
            if (input_path == _STDIN) == (source is None):
                raise ValueError("only the first command must read a file")
            source = source or AudioSource(input_path)
            for option, value in command.options:
                source = _apply_option(source, name, option, value)
        except ValueError as error:
            raise CorpusError(f"this {name} command is unsupported: {error}") from error
    if source is None:
        raise CorpusError("this is a pipe without a command that ends in `|`")
    return source


def _split_pipeline(entry: str) -> Iterator[list[str]]:
    """Yield the words of each command in `entry` that is followed by `|`."""
    lexer = shlex.shlex(_STDERR_REDIRECTION.sub("", entry), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    words: list[str] = []
    try:
        for word in lexer:
            if word == "|" and words:
                yield words
                words = []
            elif not word.strip(lexer.punctuation_chars):
                raise CorpusError(f"the shell syntax {word!r} is unsupported")
            else:
                words.append(word)
    except ValueError as error:
        raise CorpusError(f"the pipe's quoting is invalid: {error}") from error


def _apply_option(source: AudioSource, program: str, option: str, value: str) -> AudioSource:
    if (program, option) == ("sph2pipe", "-c") or (option == "remix" and value != "-"):
        return source.select_channel(int(value))
    if option == "-ac" or (
        program == "sox" and option in ("-c", "--channels", "channels", "remix")
    ):
        return source._replace(is_mono=True)
    if option in ("-ar", "-r", "--rate", "rate"):
        sample_rate = float(value.replace("k", "e3"))
        return source._replace(sample_rate=min(sample_rate, source.sample_rate or sample_rate))
    return source


def _pop_options(arguments: list[str], table: OptionTable) -> list[tuple[str, str]]:
    """Remove the leading `arguments` that are options of `table`, and return them."""
    options = []
    while arguments and (
        option_pattern := next((key for key in table if re.fullmatch(key, arguments[0])), None)
    ):
        option, value = arguments.pop(0), ""
        if value_pattern := table[option_pattern]:
            value = arguments.pop(0) if arguments else ""
            if not re.fullmatch(value_pattern, value):
                raise ValueError(f"whovox does not reproduce `{option} {value}`")
        options.append((option, value))
    return options


def _pop_path(arguments: list[str]) -> str:
    """Remove and return the first of `arguments`, which must be a path or `-`."""
    if not arguments:
        raise ValueError("its input or output is missing")
    if arguments[0].startswith("-") and arguments[0] != "-":
        raise ValueError(f"whovox does not reproduce `{arguments[0]}`")
    return "-" if (path := arguments.pop(0)) in ("pipe:", "pipe:0", "pipe:1") else path


def _pop_stdout(arguments: list[str]) -> None:
    if (path := _pop_path(arguments)) != "-":
        raise ValueError(f"expected one input and the output `-`, found {path!r}")


def _check_empty(arguments: list[str]) -> None:
    if arguments:
        raise ValueError(f"whovox does not reproduce `{shlex.join(arguments)}`")


def _parse_single_input(arguments: list[str], table: OptionTable) -> _Command:
    options = _pop_options(arguments, table)
    input_path = _pop_path(arguments)
    options += _pop_options(arguments, table)
    _check_empty(arguments)
    return _Command(input_path, options)


def _parse_ffmpeg(arguments: list[str]) -> _Command:
    _pop_options(arguments, _FFMPEG_GLOBAL_OPTIONS)
    if arguments[:1] != ["-i"]:
        raise ValueError(f"expected `-i FILE`, found `{shlex.join(arguments[:2])}`")
    del arguments[0]
    command = _Command(_pop_path(arguments), _pop_options(arguments, _FFMPEG_OUTPUT_OPTIONS))
    _pop_stdout(arguments)
    _check_empty(arguments)
    return command


def _parse_sox(arguments: list[str]) -> _Command:
    # SoX takes a value attached to its short option, and filter flags before `rate`'s value.
    words, arguments = arguments, []
    for word in words:
        if match := re.fullmatch(r"(-[tberc])(\w\S*)", word):
            arguments += match.groups()
        elif not (arguments[-1:] == ["rate"] and word in ("-h", "-v")):
            arguments.append(word)
    _pop_options(arguments, _SOX_INPUT_OPTIONS)
    input_path = _pop_path(arguments)
    output_options = _pop_options(arguments, _SOX_OUTPUT_OPTIONS)
    _pop_stdout(arguments)
    effects = _pop_options(arguments, _SOX_EFFECTS)
    _check_empty(arguments)
    return _Command(input_path, effects + output_options)


_PARSERS: dict[str, Callable[[list[str]], _Command]] = {
    "cat": lambda arguments: _parse_single_input(arguments, {}),
    "ffmpeg": _parse_ffmpeg,
    "flac": lambda arguments: _parse_single_input(arguments, _FLAC_OPTIONS),
    "sox": _parse_sox,
    "sph2pipe": lambda arguments: _parse_single_input(arguments, _SPH2PIPE_OPTIONS),
}
