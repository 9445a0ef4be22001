"""From samples to normalised log-mel features with deltas. `pipeline` runs the stages in order.

framing -> vad -> fft -> mel -> bandwidth -> mean_normalisation -> deltas
"""
