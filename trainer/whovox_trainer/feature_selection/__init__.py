"""Feature selection: GA runs weight the 38 MFCC features, and their best individuals rank them."""
