"""Lists the recordings of a corpus: a directory tree, a CSV file or a Kaldi data directory."""

import os
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from whovox.errors import SpeakerError
from whovox.speaker_names import normalise_name
from whovox_trainer.data.csv_manifest import read_csv_manifest
from whovox_trainer.data.kaldi import is_kaldi_directory, read_kaldi_directory
from whovox_trainer.data.recording import Recording
from whovox_trainer.errors import CorpusError

type Corpus = str | os.PathLike[str] | Sequence[Recording]

_AUDIO_FILE_NAME = re.compile(
    r"[^.].*\.(3gp|aac|aif[cf]?|amr|au|caf|flac|m4[abv]|mk[av]|mov|mp[234]|nist|og[ag]|opus|rf64"
    r"|snd|sph|w64|wave?|web[am]|wma)",
    re.IGNORECASE | re.DOTALL,
)
_FORMAT_ADVICE = (
    "give a directory with one subdirectory of audio per speaker, "
    "a CSV file of path, speaker and session, or a Kaldi data directory"
)


@dataclass(frozen=True)
class Omissions:
    """The entries of a directory tree that give no recording, except for hidden ones."""

    speaker_errors: list[str] = field(default_factory=list)  # one per skipped speaker directory
    unassigned_files: list[Path] = field(default_factory=list)  # audio outside speaker directories
    non_audio_files: list[Path] = field(default_factory=list)  # by extension, in those directories


def read_corpus(
    source: str | os.PathLike[str], *, missing_ok: bool = False, omissions: Omissions | None = None
) -> list[Recording]:
    """Return the recordings of `source`, in an order that does not depend on the file system.

    A listed file that does not exist raises CorpusError. With `missing_ok` it fails only when it is
    read, unless all files are missing. `omissions` receives the skipped entries; with it, a
    directory whose name is not a valid speaker name is skipped too, and is not an error.
    """
    path = Path(source)
    if path.is_file() and _has_audio_extension(path):
        raise CorpusError(f"{path} is one recording, not a corpus; {_FORMAT_ADVICE}")
    try:
        if is_kaldi_directory(path):
            recordings = list(read_kaldi_directory(path).values())
        elif path.is_dir():
            recordings = list(_read_speaker_directories(path, omissions))
        else:
            recordings = read_csv_manifest(path)
    except OSError as error:
        raise CorpusError(
            f"{error.filename} cannot be read: {error.strerror}; check the path and its permissions"
        ) from error
    if not recordings:
        raise CorpusError(f"{path} has no recordings; {_FORMAT_ADVICE}")
    files = dict.fromkeys(recording.path for recording in recordings)
    missing_files = [file for file in files if not file.is_file()]
    if missing_files and (not missing_ok or len(missing_files) == len(files)):
        first_file, *other_files = missing_files
        summary = f"{first_file} (and {len(other_files):,} more)" if other_files else first_file
        if first_file.is_symlink():
            raise CorpusError(f"{summary} is a broken symbolic link; repair or remove it")
        raise CorpusError(
            f"{path} lists {summary}, but there is no such file; "
            "give a path that is absolute, or relative to the directory of the list"
        )
    return recordings


def find_audio_files(directory: Path) -> list[Path]:
    """Return the audio files below `directory`, sorted, without duplicates or hidden files."""
    return _scan_directory(directory, ())[0]


def _has_audio_extension(path: Path) -> bool:
    return bool(_AUDIO_FILE_NAME.fullmatch(path.name))


def _scan_directory(
    directory: Path, excluded_directories: Container[Path]
) -> tuple[list[Path], list[Path]]:
    """Return the audio files and the other files below `directory`.

    Symbolic links are followed, except to a path that was already visited, to an ancestor of
    `directory`, or to one of `excluded_directories`, which are real paths.
    """
    audio_by_real_path: dict[Path, Path] = {}
    other_files, audio_links, visited = [], [], set(directory.resolve().parents)
    for parent, subdirectory_names, file_names in directory.walk(
        follow_symlinks=True, on_error=_raise_error
    ):
        real_parent = parent.resolve()
        if real_parent in visited or (real_parent in excluded_directories and parent != directory):
            subdirectory_names.clear()
            continue
        visited.add(real_parent)
        subdirectory_names[:] = sorted(
            (name for name in subdirectory_names if not name.startswith(".")),
            key=lambda name: ((parent / name).is_symlink(), name),
        )
        for file in (parent / name for name in file_names if not name.startswith(".")):
            if not _has_audio_extension(file):
                other_files.append(file)
            elif file.is_symlink():
                audio_links.append(file)
            else:
                audio_by_real_path[real_parent / file.name] = file
    for link in sorted(audio_links):
        audio_by_real_path.setdefault(link.resolve(), link)
    return sorted(audio_by_real_path.values()), sorted(other_files)


def _raise_error(error: OSError) -> None:
    raise error


def _read_speaker_directories(root: Path, omissions: Omissions | None) -> Iterator[Recording]:
    """Yield the recordings at `root`/SPEAKER/FILE and below `root`/SPEAKER/SESSION."""
    skips_invalid_names, omissions = omissions is not None, omissions or Omissions()
    entries = [
        entry
        for entry in sorted(root.iterdir())
        if not entry.name.startswith(".") and entry.name != "__MACOSX"
    ]
    speaker_directories = [entry for entry in entries if entry.is_dir()]
    excluded_directories = {path.resolve() for path in (root, *speaker_directories)}
    excluded_directories.update(root.resolve().parents)
    omissions.unassigned_files.extend(
        entry for entry in entries if _has_audio_extension(entry) and not entry.is_dir()
    )
    for directory in speaker_directories:
        audio_files, other_files = _scan_directory(directory, excluded_directories)
        if not audio_files:
            advice = f"give {other_files[0].name} its extension" if other_files else "add some"
            omissions.speaker_errors.append(
                f"{directory} has no audio files; {advice}, or remove the directory"
            )
            continue
        try:
            speaker = normalise_name(directory.name)
        except SpeakerError as error:
            if not skips_invalid_names:
                raise CorpusError(f"{directory}: {error}") from error
            omissions.speaker_errors.append(f"{directory}: {error}")
            continue
        omissions.non_audio_files.extend(other_files)
        for file in audio_files:
            *subdirectory_names, _ = file.relative_to(directory).parts
            yield Recording(file, speaker, subdirectory_names[0] if subdirectory_names else "")
