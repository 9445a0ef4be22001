"""Data augmentation: perturbed speech, reverberation and additive noise."""
