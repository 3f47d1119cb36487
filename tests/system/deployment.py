"""Workers and commands that share one name, one broker and one Redis."""

from spanwatch_services.local.processes import wait_until
from spanwatch_services.model_store.redis_blobs import Storage
from spanwatch_services.model_store.snapshot_store import SnapshotStore
from spanwatch_services.model_store.state_store import StateStore
from spanwatch_services.settings.settings import Settings


class Deployment:
    def __init__(self, topics, redis_url, run, start_worker):
        self.topics = topics
        self.env = {
            "SPANWATCH_KAFKA": topics.address,
            "SPANWATCH_REDIS": redis_url,
            "SPANWATCH_NAME": topics.name,
            "SPANWATCH_SNAPSHOT_INTERVAL": "0.1",
            "SPANWATCH_LIBRDKAFKA_SESSION_TIMEOUT_MS": "3000",
        }
        self.storage = Storage(Settings(name=topics.name, redis=redis_url))
        self.snapshots = SnapshotStore(self.storage)
        self._run, self._start_worker = run, start_worker

    def run(self, *arguments, **options):
        return self._run(*arguments, env=self.env, **options)

    def start(self, service, *arguments):
        return self._start_worker(service, *arguments, env=self.env)

    def refusal(self, *arguments):
        """The one line with which a command fails."""
        done = self.run(*arguments, check=False)
        assert done.returncode == 1
        assert "Traceback" not in done.stderr
        return done.stderr.splitlines()[-1]

    def model(self):
        return StateStore(self.storage).read()

    def published(self, records):
        """Waits for the newest snapshot to be one of so many records."""

        def newest():
            return next((e for e in self.snapshots.catalog().entries[-1:] if e.records == records), None)

        return wait_until(newest, f"a snapshot of {records} records", timeout=120)

    def teach(self, records, total=None):
        self.topics.send("training", records)
        return self.published(len(records) if total is None else total)

    def label(self, records):
        """What classifiers make of these records, in their order."""
        before = len(self.topics.messages("labeled"))
        self.topics.send("test", records)
        found = {record["id"]: record for record in self.topics.records("labeled", before + len(records))}
        return [found[record["id"]] for record in records]


def uses(classifier, entry):
    """Waits until a classifier labels with this snapshot."""
    classifier.wait_until(
        lambda: classifier.metric("spanwatch_snapshot_records") == entry.records, "a snapshot"
    )
