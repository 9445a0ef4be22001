"""Reloading of a model file that another process replaces or deletes while it is in use."""

import logging
from collections.abc import Callable
from pathlib import Path

from whovox.errors import WhovoxError
from whovox.model import Model

_logger = logging.getLogger(__name__)


class ModelWatcher:
    """Polls the file at `path`. `model` is the latest version that was applied."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file_version = read_file_version(path)
        self.model = Model.load(path)

    def reload_if_changed(self, apply_model: Callable[[Model], object]) -> None:
        """If the file has changed, pass its model to `apply_model`, such as `Stream.use`.

        A deleted file gives a model without speakers. If loading or `apply_model` raises
        WhovoxError, a warning is logged and `model` is kept until the next change.
        """
        if (file_version := read_file_version(self._path)) == self._file_version:
            return
        self._file_version = file_version
        try:
            model = Model.load(self._path) if file_version else Model(self.model.base)
            apply_model(model)
        except WhovoxError as error:
            _logger.warning("continuing with the previously loaded speakers: %s", error)
        else:
            self.model = model
            change = "changed" if file_version else "was deleted"
            _logger.info("The model %s. Enrolled speakers: %d.", change, len(model.speakers))


def read_file_version(path: Path) -> tuple[int, ...] | None:
    """Return a value that changes with the file's content or permissions, or None without one."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
