"""Tells whether a new snapshot is clearly worse than the ones that classifiers have been using.

Both are scored on a sample of the records that the older one had learned, and on its labels alone. So a bad
batch can't vouch for itself, and a new label or a new kind of record is never held against a snapshot.
"""

from typing import NamedTuple

from spanwatch.labeling import Model, Snapshot
from spanwatch.labeling.training.sample import is_clearly_worse

# The reference is replaced once the model has grown by this share. Were it replaced at every snapshot, a bad
# batch that arrives slowly would pass in small steps.
_REFERENCE_GROWTH = 0.25
# While F1 is slipping by over this share of the limit, the reference stays until the model has doubled.
_SLIPPING = 0.2


class Reference(NamedTuple):
    """A snapshot that has been served."""

    snapshot: Snapshot
    records_learned: int  # As `Model.records_learned` was when it was made.


class Verdict(NamedTuple):
    score: float | None  # The new snapshot's F1, or None if there is nothing to score it on.
    reference_score: float | None = None
    is_held: bool = False


class Guard:
    def __init__(self, max_f1_drop: float) -> None:
        self._max_f1_drop = max_f1_drop
        self.reference: Reference | None = None

    def check(self, model: Model) -> Verdict:
        """Check the model's snapshot. Unless that is held, it may become the reference."""
        snapshot, reference = model.snapshot(), self.reference
        if reference and reference.snapshot.reads_like(snapshot):
            sample = model.sample(before=reference.records_learned)
            has_moved_on = bool(model.options.window) and sample.share < 0.5  # A window is meant to forget.
            if len(sample) and not has_moved_on:
                old = sample.score(reference.snapshot)
                new = sample.score(snapshot, set(reference.snapshot.labels))
                is_held = is_clearly_worse(new, old, self._max_f1_drop)
                growth = model.records_learned - reference.records_learned
                needed = 1 if old.f1 - new.f1 > _SLIPPING * self._max_f1_drop else _REFERENCE_GROWTH
                if not is_held and growth >= needed * reference.snapshot.records:
                    self.reference = Reference(snapshot, model.records_learned)
                return Verdict(new.f1, old.f1, is_held)
        self.reference = Reference(snapshot, model.records_learned)
        sample = model.sample()
        return Verdict(sample.score(snapshot).f1 if len(sample) else None)
