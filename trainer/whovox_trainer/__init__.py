"""Trains base models from speech corpora, and evaluates them."""
