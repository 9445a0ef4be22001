"""Fixed-point arithmetic, and the packed 16-bit operations that some processors have."""
