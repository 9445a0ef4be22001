"""Files: the container format, the model file, locking, and guarded atomic writes."""
