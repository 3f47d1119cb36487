"""Made-up messages to a shop's support desk: steady chatter, and complaints that can be planted in it."""

import random
from datetime import UTC, datetime
from typing import Any, NamedTuple

from spanwatch_services.demo.orders import fill

STREAMS = ("chat", "email", "app")

_CHATTER = [
    "(where is|any news on|still waiting for|can I track) (my {product}|order {order}|my parcel)",
    "(how do I|can I|is it too late to) (return|exchange|cancel) (the|my) {product}",
    "(do you|will you) (ship|deliver) to {city}( on weekends| by {date}|)",
    "(love|really like|very happy with) (the|my new) {product}",
    "(the|my) {product} (arrived|came) (late|early|scratched|in the wrong color|without a manual)",
    "(I forgot|please reset|how do I change) my (password|email address|delivery address)",
    "(is|when is) the {product} (back in stock|on sale|available in {city})",
    "(I need|please send|where can I find) (an invoice|a receipt|a return label) for {order}",
    "(my refund of|a credit of) {amount} (came today|is still pending|was promised for {date})",
    "(the driver|your courier) (was very kind|left it with a neighbor|could not find {street})",
    "(does|will) the {product} (come with a warranty|fit in a small car|need batteries)",
    "(can I pay|is it possible to pay) (by card|in installments|with a gift card|on delivery)",
    "what time does the {city} store (open|close)( on {date}|)",
]
_OPENINGS = "(||||hi, |hello, |hey |good morning, |quick question: |{person} here, )"
_CLOSINGS = "(|||||, thanks|, thank you| please|!|, order {order})"


class Complaint(NamedTuple):
    """Something that many customers start to say, each in their own words around one phrase."""

    phrase: str
    template: str
    streams: tuple[str, ...]


COMPLAINTS = (
    Complaint(
        "charged twice at checkout",
        "(I was|my card got|just been|why was I|we were) PHRASE( for the {product}|, {amount} each time|)",
        ("chat", "app"),
    ),
    Complaint(
        "tracking page is blank",
        "(the|your|my|why the) PHRASE( for {order}| since this morning| on my phone|)",
        STREAMS,
    ),
    Complaint(
        "login code never arrives",
        "(the|my|your|SMS) PHRASE(, tried {~number} times| on {phone}| so I am locked out|)",
        ("app",),
    ),
)


def support_messages(
    start: float,
    seconds: float,
    count: int,
    seed: int = 0,
    complaint: Complaint | None = None,
    share: float = 0.2,
) -> list[dict[str, Any]]:
    """`count` documents in time order, from `start` (epoch seconds) on. `share` of them make `complaint`."""
    rng = random.Random(f"{seed} {start}")
    documents = []
    for number, time in enumerate(sorted(start + seconds * rng.random() for _ in range(count))):
        if complaint and rng.random() < share:
            body = complaint.template.replace("PHRASE", complaint.phrase)
            stream = rng.choice(complaint.streams)
        else:
            body, stream = rng.choice(_CHATTER), rng.choice(STREAMS)
        text, _ = fill(_OPENINGS + body + _CLOSINGS, rng)
        stamp = datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        documents.append({"id": f"s{start:.0f}-{number}", "time": stamp, "text": text, "stream": stream})
    return documents
