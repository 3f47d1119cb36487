"""Results, rendered for a terminal."""
