"""Pretrained knowledge of words, as a lookup table that is built from published models on first use."""
