"""Feature selection as in Zamalloa and others (2006), for `train --paper` and `reproduce`."""
