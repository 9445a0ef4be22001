"""Computes, caches and projects features with the kernels of the runtime."""
