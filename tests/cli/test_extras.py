"""The message for an optional dependency that is not installed."""

from types import SimpleNamespace

import pytest

from whovox.errors import WhovoxError
from whovox_cli import extras


@pytest.mark.parametrize(
    ("minor_version", "module_name", "message"),
    [
        (15, "onnxruntime", r"onnxruntime, which has no build for Python 3\.15; use Python 3\.14$"),
        (15, "torch", r'torch, from .* pip install "\.\[learn]"'),
        (14, "onnxruntime", r'onnxruntime, from .* pip install "\.\[learn]"'),
    ],
)
def test_require_extra_gives_remedy_for_running_python(
    monkeypatch, minor_version, module_name, message
):
    monkeypatch.setattr(extras, "sys", SimpleNamespace(version_info=(3, minor_version, 0)))
    with pytest.raises(WhovoxError, match=message), extras.require_extra("learn"):
        raise ModuleNotFoundError(name=module_name)
