"""Strings to tokens for labeling, and to words for the detector."""
