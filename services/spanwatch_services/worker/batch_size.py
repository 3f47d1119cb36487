"""How many records to take at once."""

FIRST_RECORDS = 2000
FEWEST_RECORDS = 100


class BatchSizer:
    """Sizes batches to take about `seconds`: long enough that a commit's own cost hardly counts, and short
    enough, however slow the model, that a rebalance, a new snapshot or a stop doesn't wait long."""

    def __init__(self, most_records: int, seconds: float) -> None:
        self._most = most_records
        self._seconds = seconds
        self._resize(FIRST_RECORDS)

    def observe(self, records: int, seconds: float) -> None:
        """A batch of so many records took so long."""
        if seconds < self._seconds / 2 and records >= self.records / 2:
            self._resize(self.records * 2)
        elif seconds > self._seconds * 2 and records >= self.records / 2:
            self.halve()

    def halve(self) -> None:
        self._resize(self.records // 2)

    def _resize(self, records: int) -> None:
        self.records = min(max(records, FEWEST_RECORDS), self._most)
