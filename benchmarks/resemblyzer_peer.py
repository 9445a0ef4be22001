"""Loads Resemblyzer, the peer of the encoder bases."""

import warnings
from functools import cache, partial
from unittest import mock

import torch


@cache
def load_resemblyzer():
    """Return Resemblyzer's VoiceEncoder. Its checkpoint is the only file that may be unpickled."""
    with warnings.catch_warnings(action="ignore"):  # about the modules that it imports
        from resemblyzer import VoiceEncoder
    with mock.patch("torch.load", partial(torch.load, weights_only=False)):
        return VoiceEncoder(verbose=False)
