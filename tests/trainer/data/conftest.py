import numpy as np
import pytest


@pytest.fixture
def write_files(tmp_path):
    """A function that writes a mapping of relative paths to text, and returns `tmp_path`."""

    def write_text_files(text_by_path):
        for relative_path, text in text_by_path.items():
            (tmp_path / relative_path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / relative_path).write_bytes(text.encode())
        return tmp_path

    return write_text_files


@pytest.fixture(scope="session")
def ramp():
    """20 s of int16 in which every offset has different samples."""
    return (np.arange(20 * 16000) % 30011).astype(np.int16)
