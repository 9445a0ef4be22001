"""Reads corpora, recordings and trial lists."""
