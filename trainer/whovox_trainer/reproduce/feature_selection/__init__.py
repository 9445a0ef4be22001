"""Zamalloa, Bordel, Rodríguez and Peñagarikano (2006): feature selection by a genetic algorithm.

    mfcc -> utterances -> study -> controls, future_work -> experiments -> report

The recogniser and the search, which `train --paper` uses too, are in `paper_method`.
"""
