"""The one consume loop that every service runs on, with its health and metrics."""
