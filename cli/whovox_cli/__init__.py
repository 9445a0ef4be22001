"""The `whovox` command line: it parses arguments, calls the libraries and renders results."""
