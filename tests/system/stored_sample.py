"""A sample of the keys in Redis, in one format of keys and one of models. Later releases must open it.

Once a format has been released, its sample never changes. To write one for a new format:

    python -m tests.system.stored_sample
"""

import json
import lzma
import tempfile
from pathlib import Path

import msgspec

from spanwatch.labeling.envelope import VERSION
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.model_store.redis_blobs import FORMAT, Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import Progress, StateStore
from spanwatch_services.settings.settings import Settings
from tests.services.examples import orders, teach, trained

SAMPLES = Path(__file__).parent / "samples"
PRESENT_SAMPLE = SAMPLES / f"redis-{FORMAT}-model-{VERSION}.msgpack.xz"


def restore(path, storage):
    """Puts a sample's keys into Redis, and returns what they are known to hold."""
    keys, facts = msgspec.msgpack.decode(lzma.decompress(path.read_bytes()))
    for suffix, value in keys.items():
        if isinstance(value, dict):
            storage.client.hset(storage.key(suffix), mapping=value)
        else:
            storage.client.set(storage.key(suffix), value)
    return json.loads(facts)


def make(storage):
    """A base and two journal entries; two snapshots, the older one pinned."""
    records, state, snapshots = orders(6), StateStore(storage), SnapshotStore(storage)
    model = trained(records[:2])
    state.create(model, Progress("topic-id", {0: 2}))
    for stop in (4, 6):
        state.commit(teach(model, records[stop - 2 : stop]), Progress("topic-id", {0: stop}))
        snapshots.publish(model.snapshot(), 8, state.verify)
    snapshots.pin(snapshots.catalog().entries[0].id)
    client = storage.client
    keys = {
        key.decode().partition(":")[2]: client.hgetall(key)
        if client.type(key) == b"hash"
        else client.get(key)
        for key in client.keys("*")
    }
    text = records[0]["text"]
    spans = [[span.start, span.end, span.label] for span in model.label(text)]
    facts = {
        "labels": model.summary()["labels"],
        "digest": model.counts_digest(),
        "text": text,
        "spans": spans,
    }
    return lzma.compress(msgspec.msgpack.encode([keys, json.dumps(facts)]))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder)) as redis:
        SAMPLES.mkdir(exist_ok=True)
        PRESENT_SAMPLE.write_bytes(make(Storage(Settings(redis=redis.url))))
