"""A generalized suffix tree over words: the data structure alone."""
