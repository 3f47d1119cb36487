"""Notices the periods in which the detector could not see its input, so that they don't pass for silence."""

from collections.abc import Collection, Mapping

SHORTEST_OUTAGE = 15  # Seconds. The broker's word is a few seconds old even when all is well.


class Outages:
    def __init__(self, watched_until: float | None, grace: int) -> None:
        self.watched_until = watched_until  # When the input was last known to be within reach.
        self._grace = grace

    def check(
        self, now: float, has_messages: bool, partitions: Collection[int], caught_up_at: Mapping[int, float]
    ) -> tuple[float, float] | None:
        """The start and end of an outage that has just ended. Producers get a grace period to come back."""
        contact = now if has_messages else min((caught_up_at.get(p, 0.0) for p in partitions), default=0.0)
        before = self.watched_until
        if not contact or (before is not None and contact <= before):
            return None
        self.watched_until = contact
        if before is None or contact - before <= max(self._grace, SHORTEST_OUTAGE):
            return None
        return before, contact + self._grace
