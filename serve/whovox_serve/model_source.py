"""The proxy's model, which may be missing or corrupt at any time."""

import logging
from pathlib import Path

from whovox import Model, WhovoxError
from whovox.model_watcher import read_file_version

_logger = logging.getLogger("whovox.serve")


class ModelSource:
    """Loads the file at `path` whenever it has changed.

    Unlike `ModelWatcher`, it keeps no earlier version: outdated speakers could reject a command.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file_version: tuple[int, ...] | None = ()
        self._model: Model | None = None
        self.is_enabled = True

    def get_model(self) -> Model | None:
        """Return the current model, or None if it is unreadable or has no speakers."""
        if (file_version := read_file_version(self._path)) != self._file_version:
            self._file_version, self._model = file_version, None
            try:
                model = Model.load(self._path)
            except WhovoxError as error:
                _logger.warning("commands pass without a speaker: %s", error)
            else:
                self._model = model if model.speakers else None
                _logger.info("Loaded the model. Enrolled speakers: %d.", len(model.speakers))
        return self._model if self.is_enabled else None
