"""Linear feature transforms: a K x D matrix on the static log-mel features."""
