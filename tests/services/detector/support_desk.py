"""A generated stream with one complaint in it, and the alerts that the library raises for it."""

import json

import msgspec

from spanwatch.events import detect_events
from spanwatch_services.demo.support import COMPLAINTS, support_messages

FRAME = 3600
FIRST = 1_700_000_000 // FRAME * FRAME
COMPLAINT = COMPLAINTS[0]


def frames(start, stop, loud=(), count=60):
    """The documents of these hours, in order of time. Customers complain in the `loud` ones."""
    return [
        document
        for hour in range(start, stop)
        for document in support_messages(
            FIRST + hour * FRAME, FRAME - 1, count, complaint=COMPLAINT if hour in loud else None, share=0.5
        )
    ]


def expected(documents, **settings):
    alerts = json.loads(msgspec.json.encode(detect_events(documents, FRAME, **settings)))
    assert alerts, "a comparison with no alerts shows nothing"
    return alerts
