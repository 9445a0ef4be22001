"""Translates the runtime's kernels from Python to C99. `translation` is the entry point.

`functions`, `expressions` and `declarations` translate the syntax, and `formatting` keeps the
result readable. `assembly` and `tuning` make it fast, and change no result.
"""
