"""Learn to label substrings, and detect surging phrases, in streams of strings."""
