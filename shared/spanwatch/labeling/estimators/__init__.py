"""How counts become probabilities: by back-off over features, or as in the paper."""
