"""Compiles the kernels for the host, and calls them.

The runtime calls `bindings`, which loads an object file that `aot` compiled once in a separate
process. The trainer, which can afford to import Numba, also calls kernels from `jit` functions.
"""
