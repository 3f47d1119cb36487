"""Labeling with a snapshot."""
