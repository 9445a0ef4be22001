"""Installation advice for the optional dependencies (extras) that a command needs."""

import sys
from collections.abc import Generator
from contextlib import contextmanager

from whovox.errors import WhovoxError

LAST_PYTHON_WITH_ALL_BUILDS = (3, 14)  # Matches the environment markers in pyproject.toml.


@contextmanager
def require_extra(extra: str) -> Generator[None]:
    """Convert a failed import in the block to a WhovoxError that says how to install `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise WhovoxError(
            f"this command needs {error.name}, {_describe_remedy(error.name, extra)}"
        ) from error


def _describe_remedy(module_name: str | None, extra: str) -> str:
    """Return how to get `module_name`, which belongs to `extra`, on the running Python."""
    if module_name == "onnxruntime" and sys.version_info[:2] > LAST_PYTHON_WITH_ALL_BUILDS:
        return "which has no build for Python {}.{}; use Python {}.{}".format(
            *sys.version_info[:2], *LAST_PYTHON_WITH_ALL_BUILDS
        )
    return f'from whovox\'s `{extra}` extra; in a clone of whovox, run: pip install ".[{extra}]"'
