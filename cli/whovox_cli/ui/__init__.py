"""Terminal output: help pages, results, messages, progress bars and live displays."""
