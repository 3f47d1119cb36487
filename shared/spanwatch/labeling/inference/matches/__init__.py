"""What rules and word lists add to the spans that a model finds."""
