"""A disk cache of arrays, keyed by a digest of the inputs that they were computed from."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import platformdirs

from whovox.errors import ModelError
from whovox.native.registry import compute_kernels_digest
from whovox.storage.output_file import OutputFile, write_output
from whovox.storage.output_kinds import ARRAY_CACHE
from whovox_trainer.errors import TrainingError

type FileSignature = tuple[str, int, int]  # real path, size in bytes, modification time in ns


def get_default_cache_directory() -> Path:
    """Return `WHOVOX_CACHE`, or else the user's cache directory."""
    return Path(os.environ.get("WHOVOX_CACHE") or platformdirs.user_cache_path("whovox"))


def compute_cache_key(*inputs: object) -> str:
    """Return a digest of the kernels' source and `inputs`: an array's bytes, or else the repr."""
    digest = hashlib.sha256(compute_kernels_digest().encode())
    for value in inputs:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return digest.hexdigest()[:32]


def get_file_signature(path: Path) -> FileSignature:
    """Return a value that changes when the file at `path` is modified."""
    status = path.stat()
    return str(path.resolve()), status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Cache:
    """Maps keys to arrays. Features are biometric data, so only its owner can read an entry."""

    directory: Path

    def __contains__(self, key: str) -> bool:
        return self._get_path(key).exists()

    def __getitem__(self, key: str) -> np.ndarray:
        path = self._get_path(key)
        try:
            array: np.ndarray = np.load(path)
        except (OSError, ValueError, EOFError) as error:
            path.unlink(missing_ok=True)
            raise TrainingError(
                f"the cache entry {path} was corrupt and has been deleted; run again"
            ) from error
        return array

    def __setitem__(self, key: str, array: np.ndarray) -> None:
        try:
            write_output(
                OutputFile(self._get_path(key), ARRAY_CACHE), lambda file: np.save(file, array)
            )
        except ModelError as error:
            raise TrainingError(f"{error} (WHOVOX_CACHE sets the cache directory)") from error

    def _get_path(self, key: str) -> Path:
        return self.directory / key[:2] / f"{key[2:]}.npy"
