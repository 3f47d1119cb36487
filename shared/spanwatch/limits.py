"""What one record and one model may hold. Input past a limit is refused by name."""

MAX_LENGTH = 2_000_000  # Characters or symbols in one string.
MAX_DEPTH = 32  # Spans open at once.
MAX_LABELS = 1_000
MAX_LABEL_LENGTH = 200
DEFAULT_MAX_COUNTERS = 3_000_000
DEFAULT_MAX_TEMPLATES = 10_000
