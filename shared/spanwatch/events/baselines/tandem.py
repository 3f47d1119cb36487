"""Tandem trees: a younger history starts when the elder grows large or old, and takes over in time."""

import logging
from collections.abc import Sequence

from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.volumes import WARM_UP_FRAMES
from spanwatch.events.frames.fields import FieldValues
from spanwatch.events.frames.frame import Frame
from spanwatch.events.options import Options

log = logging.getLogger(__name__)

# Shares of the memory budget: the elder's size when a younger one starts and when that takes over, and the
# most for both. The rest is for the copy that an array makes as it grows, and for work on the frame.
_SECOND_TREE, _TAKEOVER, _TREES = 0.35, 0.45, 0.8
# Shares of `Options.history`: the elder's age when a younger starts, and the younger's when it takes over.
_SECOND_TREE_AGE, _TAKEOVER_AGE = 0.74, 0.25


class Tandem:
    def __init__(self, options: Options, starts: Sequence[int] = ()) -> None:
        self._options = options
        self.histories = [History(start, options) for start in starts]  # The elder, and perhaps a younger.

    @property
    def elder(self) -> History | None:
        """The one that raises the alerts."""
        return self.histories[0] if self.histories else None

    def expire(self, now: int) -> None:
        while self.histories and now - self.histories[0].start >= self._options.history:
            del self.histories[0]

    def add(self, frame: Frame, fields: Sequence[FieldValues]) -> History:
        """Returns the elder."""
        if not self._has_ample_room(frame):
            self._make_room(frame)
        self.replay(frame, fields)
        return self.histories[0]

    def replay(self, frame: Frame, fields: Sequence[FieldValues]) -> None:
        """Add a frame to the histories that had begun by then."""
        for history in self.histories:
            if history.start <= frame.start:
                history.add(frame, fields)

    def _has_ample_room(self, frame: Frame) -> bool:
        """A quick test that there is one history, and that it is far from needing a second."""
        if len(self.histories) != 1:
            return False
        elder, options = self.histories[0], self._options
        is_young = frame.start - elder.start < _SECOND_TREE_AGE * options.history
        return is_young and elder.nbytes + 3 * frame.cost(2) <= _SECOND_TREE * options.memory

    def _make_room(self, frame: Frame) -> None:
        memory, history, trees = self._options.memory, self._options.history, self.histories
        cost = frame.cost(2 if len({*frame.streams, *(trees[0].streams.names if trees else ())}) > 1 else 1)

        def fit(new_tree: int = 0) -> bool:
            return sum([tree.nbytes_with(frame) for tree in trees], new_tree) <= _TREES * memory

        if len(trees) == 2:
            is_due = (
                frame.start - trees[1].start >= _TAKEOVER_AGE * history
                or trees[0].nbytes > _TAKEOVER * memory
            )
            if trees[1].frames >= WARM_UP_FRAMES and (is_due or not fit()):
                del trees[0]
            elif not fit():  # A burst must not cost the only baseline.
                del trees[1]
        if len(trees) == 1 and not fit():
            log.warning(
                "Frames this large leave no room for a baseline, so warm-up starts again; raise memory."
            )
            del trees[0]
        if len(trees) == 1:
            # In time to see a few frames like this one before it must take over.
            is_large = trees[0].nbytes > min(_SECOND_TREE * memory, _TAKEOVER * memory - 3 * cost)
            if (is_large or frame.start - trees[0].start >= _SECOND_TREE_AGE * history) and fit(
                new_tree=cost
            ):
                trees.append(History(frame.start, self._options))
        if not trees:
            trees.append(History(frame.start, self._options))
