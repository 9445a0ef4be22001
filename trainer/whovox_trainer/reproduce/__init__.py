"""Reproductions of the papers that whovox builds on, one package for each paper."""
