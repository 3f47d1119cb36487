"""The model in Redis and in files."""
