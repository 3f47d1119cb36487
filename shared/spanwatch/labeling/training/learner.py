"""One set of counters and all that is learned beside it. A model without a window has just one."""

from collections.abc import Sequence

import numpy as np

from spanwatch.errors import BadRecord
from spanwatch.labeling.confidence.word_counts import taught_counts
from spanwatch.labeling.counts.backoff import weigh_all
from spanwatch.labeling.counts.counting import Lessons, kind_keys
from spanwatch.labeling.counts.table import (
    CELLS,
    TEMPLATE_MASK,
    find_slots,
    new_table,
    pack,
    slots_by_key,
    unpack,
)
from spanwatch.labeling.decoding.forward_backward import odds_of
from spanwatch.labeling.envelope import Array
from spanwatch.labeling.features.feature_templates import (
    EDGES,
    FINGERPRINTS,
    LENGTHS,
    SPANS,
    Paths,
    compile_contexts,
)
from spanwatch.labeling.inference.paper import state_counts
from spanwatch.labeling.inference.snapshot import Snapshot, StoredSnapshot
from spanwatch.labeling.inference.weights import Weights
from spanwatch.labeling.options import Options
from spanwatch.labeling.structure.segments import Catalog, never_taught
from spanwatch.labeling.structure.topology import (
    OUTSIDE,
    StoredTopology,
    Topology,
    choose_beam,
    columns_of,
    estimate_graph,
)
from spanwatch.labeling.training.gradient import Trust
from spanwatch.labeling.training.one_pass import Cap, Judge, learn, new_work
from spanwatch.labeling.training.prequential import new_running, tally_batch
from spanwatch.limits import MAX_LABELS
from spanwatch.records import TrainingRecord
from spanwatch.text.tokens import tokenize

# The judge is renewed after a third more records, or after this many.
_RENEWAL_GROWTH, _LONGEST_RENEWAL = 3, 4_000
_KEPT_BY_EVICTION = 0.75
# Shares of the cap, in records. Eviction spares the latest fingerprints, so that their records can be
# retracted. Under a window, older ones are refused: the next generation may be unable to follow suit.
_SPARED_FINGERPRINTS, _RETRACTABLE = 0.11, 0.1


class Generation:
    """All here happens at set record counts, so the result never depends on how a stream is batched."""

    def __init__(self, options: Options, paths: Paths, born: int) -> None:
        self.options, self.paths, self.born = options, paths, born
        self.contexts = compile_contexts(paths)
        self.catalog, self.table, self.running = Catalog(), new_table(), new_running()
        self.trust = Trust.initial(self.contexts.templates)
        self.spellings: dict[int, str] = {}  # Of words seen more than once, by key, for people to read.
        self.taught = self.retracted = self.moved_edges = self.evicted = 0
        self.renewed_at = self.renew_at = 0
        self.ceiling = options.max_counters  # Raised only if what is never evicted takes over half of it.
        self.judged_topology = self.topology()  # As of the last renewal.
        self._judge: Judge | None = None
        self._judged_labels = np.zeros(MAX_LABELS, np.bool_)
        self._paper_judge: Snapshot | None = None

    def learn(self, records: Sequence[TrainingRecord]) -> dict[int, BadRecord]:
        """Teach or retract each record in turn. Returns the refusals, by index."""
        tokens = tokenize([record.string for record in records], self.options.tokens)
        marked, segments, refused = self.catalog.cut(records, tokens)
        signs = np.array([-1 if record.retract else 1 for record in records], np.int8)
        signs[list(refused)] = 0
        lessons = Lessons(
            tokens, marked, segments, columns_of(self.catalog.kinds), signs, np.zeros_like(tokens.word)
        )
        taught = self.taught + np.r_[0, np.cumsum(signs > 0)]  # Before each record.
        owner = np.repeat(np.arange(len(records)), np.diff(marked.first))
        at = 0
        while at < len(records):
            if self.taught >= self.renew_at and signs[at] > 0:
                self._renew()
            judge = self._current_judge()
            self._hurry_renewal(
                judge, marked.label[marked.first[at] :], owner[marked.first[at] :], signs, taught
            )
            stop = max(at + 1, min(int(np.searchsorted(taught, self.renew_at)), len(records)))
            at = self._learn_run(judge, records, lessons, at, stop)
            self.taught = int(taught[at])
            if self.table.used[CELLS] > self.ceiling:
                self._spell(records, lessons)
                self._evict()
        self._spell(records, lessons)
        self.retracted += int((signs < 0).sum())
        self.moved_edges += int(marked.moved @ signs)
        return {index: refused.get(index) or never_taught() for index in np.flatnonzero(signs == 0).tolist()}

    def _learn_run(
        self, judge: Judge, records: Sequence[TrainingRecord], lessons: Lessons, start: int, stop: int
    ) -> int:
        longest = int(np.diff(lessons.tokens.first[start : stop + 1]).max())
        work = new_work(self.contexts, judge, OUTSIDE + 1 + len(self.catalog.labels), longest)
        if self.options.paper and not self._paper_judge:
            self._paper_judge = self.snapshot()
        reach = _RETRACTABLE * self.options.max_counters if self.evicted and self.options.window else np.inf
        self.table, stop = learn(
            self.table,
            self.contexts,
            judge,
            work,
            lessons,
            range(start, stop),
            self.taught,
            Cap(self.ceiling, self.evicted > 0, reach),
            self.options.paper,
        )
        if self._paper_judge:  # It makes no corrections, so a whole run can be judged at once.
            tokens = tokenize([record.string for record in records[start:stop]], self.options.tokens)
            found = self._paper_judge.find(tokens, confidence=True)
            tally_batch(
                self.running,
                lessons.marked,
                lessons.signs,
                start,
                self.taught,
                tokens,
                found.first,
                found.spans,
                found.signs,
            )
        return stop

    def _renew(self) -> None:
        self.judged_topology, self._judge, self._paper_judge = self.topology(), None, None
        wait = max(self.taught // _RENEWAL_GROWTH, 1)
        self.renewed_at = self.taught
        self.renew_at = self.taught + (wait if self.options.paper else min(wait, _LONGEST_RENEWAL))

    def _current_judge(self) -> Judge:
        if not self._judge:
            graph, _ = estimate_graph(self.catalog.kinds, self.judged_topology, self.options.paper)
            kinds = [self.catalog.kinds[n] for n in np.unique(self.judged_topology.lengths[:, 0]).tolist()]
            self._judged_labels = np.isin(
                np.arange(MAX_LABELS), [label for kind in kinds for label in kind.stack]
            )
            beam = choose_beam(graph, self.options, 0.0)
            self._judge = Judge(graph, odds_of(graph), beam, self.trust, self.running)
        return self._judge

    def _hurry_renewal(
        self, judge: Judge, labels: np.ndarray, owner: np.ndarray, signs: np.ndarray, taught: np.ndarray
    ) -> None:
        """Renew soon after a label that the judge lacks is taught; less soon as the graph grows."""
        news = owner[~self._judged_labels[labels] & (signs[owner] > 0)]
        if len(news):
            soonest = max(int(taught[news[0] + 1]), self.renewed_at + len(judge.graph.kinds) // 16)
            self.renew_at = min(self.renew_at, soonest)

    def _spell(self, records: Sequence[TrainingRecord], lessons: Lessons) -> None:
        at, tokens = np.flatnonzero(lessons.common), lessons.tokens
        columns = (
            lessons.common[at],
            np.searchsorted(tokens.first, at, "right") - 1,
            tokens.start[at],
            tokens.end[at],
        )
        for key, r, start, end in zip(*(column.tolist() for column in columns), strict=True):
            if key not in self.spellings:
                word = records[r].string[start:end]
                word = word if isinstance(word, str) else word[0]
                self.spellings[key] = word[:40].encode(errors="replace").decode()
        lessons.common[at] = 0

    def _evict(self) -> None:
        """Drop the rarest contexts, and of equals the most specific."""
        slots = slots_by_key(self.table)
        rows = self.table.rows[slots]
        template = (rows["key"] & TEMPLATE_MASK).astype(np.int64)
        lasting = (template == 0) | (template > FINGERPRINTS)
        prints = np.flatnonzero((template == FINGERPRINTS) & (rows["total"] > 0))
        age = self.taught - self.table.cells["squares"][rows["start"][prints]].astype(float)
        lasting[prints] = age <= _SPARED_FINGERPRINTS * self.options.max_counters
        order = np.lexsort((rows["key"].astype(np.uint32), -template, rows["total"], lasting))
        order = order[: len(order) - lasting.sum()]
        self.ceiling = max(self.options.max_counters, 2 * int(rows["size"][lasting].sum()))
        excess = self.table.used[CELLS] - _KEPT_BY_EVICTION * self.ceiling
        doomed = order[: np.searchsorted(np.cumsum(rows["size"][order]), excess) + 1]
        doomed = self._with_descendants(slots, doomed)
        self.evicted += int(rows["size"][doomed].sum())
        for key in rows["key"][doomed[template[doomed] == self.contexts.word]].tolist():
            self.spellings.pop(key, None)
        self.table = unpack(new_table(), pack(self.table, np.delete(slots, doomed), False))

    def _with_descendants(self, slots: np.ndarray, doomed: np.ndarray) -> np.ndarray:
        """A context needs its parent, which a retraction may have left with the smaller count."""
        parents = find_slots(self.table, self.table.rows["parent"][slots])
        is_doomed = np.zeros(len(self.table.rows), np.bool_)
        while len(doomed):
            is_doomed[slots[doomed]] = True
            doomed = np.flatnonzero(is_doomed[parents] & ~is_doomed[slots])
        return np.flatnonzero(is_doomed[slots])

    def _rows_by_kind(self, template: int, kinds: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The kind, column and counts of each cell of a template that is not zero."""
        packed = pack(self.table, find_slots(self.table, kind_keys(template, kinds)), False)
        used = packed.counts[:, 0] > 0
        return np.repeat(np.arange(-1, kinds), packed.size)[used], packed.column[used], packed.counts[used]

    def topology(self) -> Topology:
        source, target, steps = self._rows_by_kind(EDGES, len(self.catalog.kinds))
        kind, length, sums = self._rows_by_kind(LENGTHS, len(self.catalog.kinds))
        return Topology(
            np.column_stack([source, target - 1, steps[:, 0]]), np.column_stack([kind, length, sums[:, :3]])
        )

    def span_counts(self) -> dict[str, int]:
        _, numbers, counts = self._rows_by_kind(SPANS, 0)
        labels = list(self.catalog.labels)
        return dict(
            sorted(
                (labels[n], count) for n, count in zip(numbers.tolist(), counts[:, 0].tolist(), strict=True)
            )
        )

    def snapshot(self) -> Snapshot:
        topology, slots = self.topology(), slots_by_key(self.table)
        graph, numbers = estimate_graph(self.catalog.kinds, topology, self.options.paper)
        template = self.table.rows["key"][slots] & TEMPLATE_MASK
        taught, counts = taught_counts(pack(self.table, slots[template == self.contexts.word], False))
        if self.options.paper:
            weights = state_counts(self.table, slots, graph, numbers)
        else:
            templates = self.contexts.templates
            weights = Weights(
                *weigh_all(
                    self.table,
                    slots[template < len(templates)],
                    templates,
                    self.trust.average,
                    OUTSIDE + 1 + len(self.catalog.labels),
                    len(graph.in_use),
                    self.contexts.word,
                )
            )
        return Snapshot(
            StoredSnapshot(
                self.options,
                self.taught - self.retracted,
                self.paths,
                list(self.catalog.labels),
                self.catalog.kinds,
                StoredTopology.of(topology),
                Array.of(self.running.fit[0].copy()),
                Array.of(taught),
                Array.of(counts, sparse=True),
                float(self.running.bonus[0]),
                *map(Array.of, weights),
            )
        )
