"""From documents to a frame."""
