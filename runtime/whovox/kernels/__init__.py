"""The signal path from int16 samples to a decision, as plain functions on 32-bit integers.

    frontend -> vq or encoder, through backend -> recognition

`fixed_point` has their arithmetic, `parameters` the structs that files store, `state` the struct of
one audio stream, and `checks` the validation of stored data.

Nothing here imports Numba. `whovox.native` compiles these functions for the host, and
`whovox_export` translates them to C99, so they keep to the part of Python that `subset` describes.
"""
