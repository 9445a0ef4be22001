"""Runs the exported C on an emulated processor. Except `stages`, it needs the `sim` extra.

`image` cross-compiles the library, and `cpu` calls its functions. `counter` counts instructions,
using `decoding` and `stages`. `lockstep` compares every result with the host's.
"""
