"""Inputs: generated, or read from a folder."""
