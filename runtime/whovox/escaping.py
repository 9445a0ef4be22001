"""Escaping of text from users, such as speaker names and paths, for terminals and logs."""

import re

# What a terminal interprets instead of displaying: control characters, line separators and
# bidirectional overrides. Lone surrogates are the undecodable bytes of a file name.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_unprintable(value: object) -> str:
    """Return `str(value)` on one line, with unprintable characters as backslash escapes."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(value))
