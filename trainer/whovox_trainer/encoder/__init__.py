"""Distils a speaker model into a small causal int8 network. It needs the `learn` extra."""
