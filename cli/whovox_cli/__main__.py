"""Runs the command line as `python -m whovox_cli`."""

from whovox_cli.main import main

main()
