"""One module for each command or pair of related commands.

`whovox --help` imports all of them, so each imports NumPy, Rich and the trainer inside functions.
"""
