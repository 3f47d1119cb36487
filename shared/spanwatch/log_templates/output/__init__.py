"""From lines and their templates to JSON records."""
