"""The trainer's counters in Redis, together with the offsets that they cover.

NAME:state      a small JSON head: the offsets, the owner, and the length and checksum of the log
NAME:log:<id>   the log, in chunks: the whole model, then each commit's changed counters

The model's knowledge, lists and rules are kept apart, by `ResourceStore`.

Only the head commits anything: chunks past the length that it gives don't count. It is replaced only if
it is exactly what the writer last saw, so a batch can't be added twice and a stale trainer can't write.
"""

import uuid
from contextlib import ExitStack, suppress
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from spanwatch.labeling import Model
from spanwatch_services import stored_json
from spanwatch_services.errors import Conflict
from spanwatch_services.model_store.redis_blobs import FORMAT, Blob, Storage, retry_races, split
from spanwatch_services.model_store.resource_store import ResourceStore
from spanwatch_services.offsets import Fingerprints, Offsets
from spanwatch_services.stored_json import Damaged

HEAD = "state"
LENGTH_BYTES = 8
# The journal is folded into a new base when it outgrows the base, or would take too many steps to replay.
SMALLEST_FOLD_BYTES = 4 * 2**20
MOST_ENTRIES = 2000

# The first line makes a full Redis refuse the script up front, not halfway.
_APPEND = """#!lua
local head, log = KEYS[1], KEYS[2]
local expected, new, index, previous, chunk = unpack(ARGV)
if redis.call('GET', head) ~= expected or redis.call('HEXISTS', log, previous) == 0 then
    return 0
end
redis.call('HSET', log, index, chunk)
redis.call('SET', head, new)
return 1
"""


class Progress(msgspec.Struct, frozen=True):
    """How far into the training topic the counters reach."""

    topic_id: str = ""
    offsets: Offsets = {}
    rebuild_until: Offsets = {}  # No snapshot is published before these offsets.
    cancels_until: Offsets = {}  # The rebuild leaves out retractions before these, and what they take back.
    reported: Offsets = {}  # Bad records before these offsets have had their dead letters.
    replayable: bool = True  # False if the model holds records from no topic, as after an import.
    earlier: dict[str, Offsets] = {}  # How far they reach into other topics, by id.
    skipped: Offsets = {}  # Where they begin, in the partitions whose first records `from` passed over.
    topic_name: str = ""
    fingerprints: Fingerprints = {}  # They go with `offsets`.
    learned: dict[int, list[bytes]] = {}  # The offsets of the records learned; see trainer/replays.py.
    replaced: float = 0  # When someone last imported or rebuilt. It goes back only if Redis loses that.
    relearned: float = 0  # When a trainer last began the topic again, for a rebuild or after Redis lost it.
    retracted: float = 0  # When a record was last taken back. Earlier snapshots may hold its words.
    is_from_file: bool = False  # The offsets came with an imported file, and may be another deployment's.

    @property
    def is_foreign(self) -> bool:
        """Whether the model holds records that the topic never did."""
        return bool(self.earlier) or not self.replayable


class _Provenance(msgspec.Struct):
    format: int
    topic_id: str
    topic_name: str
    offsets: Offsets
    fingerprints: Fingerprints


def to_provenance(progress: Progress) -> bytes:
    """What an exported model says of how far it had read."""
    place = (progress.topic_id, progress.topic_name, progress.offsets, progress.fingerprints)
    return msgspec.json.encode(_Provenance(FORMAT, *place))


def from_provenance(provenance: bytes) -> Progress:
    """No progress, unless `to_provenance` wrote it."""
    try:
        found = stored_json.decode(provenance, _Provenance, FORMAT, "the model's provenance")
    except Damaged:
        return Progress()
    return Progress(
        found.topic_id,
        found.offsets,
        topic_name=found.topic_name,
        fingerprints=found.fingerprints,
        is_from_file=bool(found.offsets),
    )


class Head(msgspec.Struct, frozen=True):
    format: int
    owner: str
    progress: Progress
    options: dict[str, Any]
    log: Blob | None  # None asks the trainer for a rebuild.
    base_bytes: int = 0
    entries: int = 0
    resources: dict[str, str] = {}  # The digests of the model's knowledge, lists and rules, by those names.


class StateStore:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self.resources = ResourceStore(storage)
        self._append = storage.client.register_script(_APPEND)
        self._seen: bytes | None = None
        self._owner = uuid.uuid4().hex

    @property
    def head(self) -> Head | None:
        """The head that we last read or wrote."""
        return None if self._seen is None else self._storage.decode(HEAD, self._seen, Head)

    def refresh(self) -> Head | None:
        self._seen = self._storage.get(HEAD)
        return self.head

    def claim(self) -> Head | None:
        """Read the head and put our name on it, which fences any other trainer."""
        if (head := self.refresh()) is not None:
            self._owner = uuid.uuid4().hex
            self._swap(replace(head, owner=self._owner))
        return self.head

    def verify(self) -> None:
        if self._storage.get(HEAD) != self._seen:
            raise Conflict(
                "the model in Redis is not what we last wrote: it was rebuilt, replaced or damaged"
            )

    def load(self) -> Model | None:
        """The model that goes with `head`."""
        if (head := self.head) is None or head.log is None:
            return None
        try:
            log = self._storage.read(head.log)
        except Damaged:
            self.verify()  # A trainer may have folded the log while we read it.
            raise
        entries, at = [], 0
        while at < len(log):
            start = at + LENGTH_BYTES
            at = start + int.from_bytes(log[at:start])
            entries.append(log[start:at])
        return Model.from_bytes(entries[0], entries[1:], self.resources)

    def read(self) -> Model | None:
        """The current model, for a process that is not the trainer."""

        def read_once() -> Model | None:
            self.refresh()
            return self.load()

        return retry_races(read_once)

    def advance(self, progress: Progress) -> None:
        """Commit offsets past which the model has not changed."""
        assert self.head is not None
        self._swap(replace(self.head, progress=progress))

    def commit(self, model: Model, progress: Progress) -> None:
        """Commit what the model has learned since it was loaded or last committed."""
        head = self.head
        assert head is not None
        assert head.log is not None
        if model.has_retracted_since_stored:  # A journal would keep the record's words.
            return self.create(model, progress)
        log, entry = head.log, _framed(model.take_changes())
        journal_bytes = log.size - head.base_bytes + len(entry)
        if journal_bytes > max(head.base_bytes, SMALLEST_FOLD_BYTES) or head.entries >= MOST_ENTRIES:
            return self._write_base(model, progress)
        keys = [self._storage.key(HEAD), self._storage.key(log.key)]
        chunks = split(entry)
        for chunk in chunks:
            index, log, new = log.chunks, log.extended(chunk), self._seen
            if chunk is chunks[-1]:
                new = msgspec.json.encode(replace(head, progress=progress, log=log, entries=head.entries + 1))
            with self._storage.attempt():
                accepted = self._append(keys, [self._seen, new, index, index - 1, chunk])
            if not accepted:
                raise Conflict("Redis refused a commit: another process took over, or Redis lost data")
        self._seen = new
        return None

    def create(self, model: Model, progress: Progress) -> None:
        """Commit a whole model in place of `head`."""
        model.take_changes()  # They are all in the base.
        self.resources.write(model.resources())
        self._write_base(model, progress)

    def overwrite(self, model: Model | None, progress: Progress, like: Head | None = None) -> None:
        """Replace the state whatever it is, even under a running trainer.

        No model asks for a rebuild, with the options and resources of `like`.
        """
        with ExitStack() as stack:
            log = None
            head = Head(FORMAT, self._owner, progress, {}, None)
            if model is not None:
                self.resources.write(model.resources())
                log = stack.enter_context(self._storage.staged("log", _base(model)))
                head = self._head_of(model, progress, log)
            elif like is not None:
                head = replace(head, options=like.options, resources=like.resources)

            def swap() -> None:
                self._seen = self._storage.get(HEAD)
                self._swap(head, adopt=log)

            retry_races(swap)
        self._storage.wait_for_replicas()

    def _write_base(self, model: Model, progress: Progress) -> None:
        with self._storage.staged("log", _base(model)) as log:
            self._swap(self._head_of(model, progress, log), adopt=log)

    def _head_of(self, model: Model, progress: Progress, base: Blob) -> Head:
        options, resources = asdict(model.options), resource_digests(model)
        return Head(FORMAT, self._owner, progress, options, base, base.size, resources=resources)

    def _swap(self, head: Head, adopt: Blob | None = None) -> None:
        raw = msgspec.json.encode(head)
        with self._storage.change(HEAD, adopt=adopt) as transaction:
            self.verify()
            transaction.set(self._storage.key(HEAD), raw)
            with suppress(Damaged):
                if (old := self.head) and old.log and not (head.log and head.log.key == old.log.key):
                    transaction.unlink(self._storage.key(old.log.key))
        self._seen = raw


def resource_digests(model: Model) -> dict[str, str]:
    return {type_name: annotator.digest for type_name, annotator in model.annotators.items()}


def _base(model: Model) -> bytes:
    return _framed(model.to_bytes(with_resources=False))


def _framed(entry: bytes) -> bytes:
    return len(entry).to_bytes(LENGTH_BYTES) + entry
