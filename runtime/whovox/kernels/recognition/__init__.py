"""Calibrated scores, decisions, and the entry points that take samples. All are backend-neutral."""
