"""Endless generated traffic for a deployment that is already running."""

import itertools
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from spanwatch_services.demo.deployment import holds_records
from spanwatch_services.demo.orders import order_messages
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.kafka.cluster import Cluster
from spanwatch_services.kafka.delivery import Sender
from spanwatch_services.logs import log
from spanwatch_services.settings.settings import Settings

TRAINING_PER_SECOND = 5
TEST_PER_SECOND = 50
HISTORY_FRAMES = 24
DOCUMENTS_PER_FRAME = 300
FRAMES_PER_COMPLAINT = 6


def feed(settings: Settings, frame: int) -> None:
    """Customers complain in the first frame and in every sixth after it. One test record a minute is bad."""
    cluster = Cluster(settings)
    sender = Sender(cluster, [settings.topic(role) for role in ("training", "test", "documents")])

    def send(role: str, records: Iterable[dict[str, Any]]) -> None:
        for record in records:
            sender.produce(settings.topic(role), msgspec.json.encode(record))

    began = int(time.time())
    if not holds_records(cluster, "documents"):  # A past, so that the detector need not warm up.
        seconds = HISTORY_FRAMES * frame
        send("documents", support_messages(began - seconds, seconds, HISTORY_FRAMES * DOCUMENTS_PER_FRAME))
    training, test = order_messages(began), order_messages(2 * began)
    log.info("sending generated traffic to the topics of %s until stopped", settings.name)
    for second in itertools.count():
        time.sleep(max(0.0, began + second + 1 - time.time()))
        turn, place = divmod(second // frame, FRAMES_PER_COMPLAINT)
        complaint = None if place else COMPLAINTS[turn % len(COMPLAINTS)]
        count = (second + 1) * DOCUMENTS_PER_FRAME // frame - second * DOCUMENTS_PER_FRAME // frame
        send("documents", support_messages(began + second, 1, count, complaint=complaint))
        send("training", itertools.islice(training, TRAINING_PER_SECOND))
        send("test", ({"id": r["id"], "text": r["text"]} for r in itertools.islice(test, TEST_PER_SECOND)))
        if second % 60 == 0:
            send("test", [{"id": f"bad-{second}", "note": "no text, to show a dead letter"}])
        sender.flush()
