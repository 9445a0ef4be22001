"""Diarisation: who spoke when in a recording, with or without enrolled speakers.

    speech frames -> steps -> clustering (with resegmentation and comparison) -> naming -> turns

Clustering never sees the enrolled speakers, so enrolling one does not renumber the clusters.
"""
