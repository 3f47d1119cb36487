"""Strings to tokens for labeling, and to words for the detector."""

String = str | list[str]
"""What gets labeled: a text, or a list of symbols."""
