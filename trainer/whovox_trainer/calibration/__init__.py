"""Score calibration: maps raw scores to bits, by the impostor scores within a cohort."""
