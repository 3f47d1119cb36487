"""From token scores to best paths and posteriors. It knows nothing of words."""
