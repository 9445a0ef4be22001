"""Presents results: `tables` for the terminal and the HTML page, `writer` for the file."""
