"""The demo's second half: replay documents to the detector, and show its alerts."""

import itertools
import time
from collections import deque
from typing import NamedTuple

import msgspec
from rich.console import Console, RenderableType
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch.events.alerts import Alert
from spanwatch.parsing.parser import Parser, encode
from spanwatch.records import Document
from spanwatch_services.demo import screen
from spanwatch_services.demo.deployment import Deployment, Feed
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.detector.clocks import MIN_DOCUMENTS_FOR_JUMP
from spanwatch_services.terminal import event_display
from spanwatch_services.terminal.display import harmless

REPORTED_STORIES = 10
_CHAT_OUTAGE = range(16, 20)  # Frames.


class DetectionData(NamedTuple):
    documents: list[Document]
    planted: str | None = None  # A phrase that must be alerted.


def generated_documents(frame: int) -> DetectionData:
    """Forty frames of a support desk, up to now.

    Chat falls silent in the 17th, customers start to complain in the 29th, and the 37th has a new error.
    """
    first, complaint, parser = (int(time.time()) // frame - 40) * frame, COMPLAINTS[0], Parser()
    shares = dict(zip(itertools.count(28), [0.12, 0.25, 0.3, 0.2, 0.1]))
    documents: list[Document] = []
    for index in range(40):
        share = shares.get(index, 0)
        # The texts depend on the seed alone, so that every run tells the same story.
        for message in support_messages(0, frame, int(110 / (1 - share)), index, complaint, share):
            document = parser.document(msgspec.json.encode(message), None)
            document.time += first + index * frame
            document.id = len(documents)
            if not (document.stream == "chat" and index in _CHAT_OUTAGE):
                documents.append(document)
    error = "ticket database is read-only"
    documents.append(
        Document(error, first + 36.5 * frame, len(documents), "app", level="FATAL", template=error)
    )
    return DetectionData(documents, complaint.phrase)


class DetectionScenario:
    def __init__(self, deployment: Deployment, data: DetectionData, frame: int) -> None:
        self._deployment, self._data = deployment, data
        self._detector = deployment.start_worker("detector")
        self._feed = Feed(deployment, "documents")
        self._output = deployment.follow("events")
        in_order = sorted(data.documents, key=lambda document: document.time)
        frames = itertools.groupby(in_order, lambda document: document.time // frame * frame)
        self._frames = {start: list(documents) for start, documents in frames}
        self._progress_at = {start: index / len(self._frames) for index, start in enumerate(self._frames)}
        self._unsent = deque(self._frames)
        # A frame can't close before its end, and the detector takes the last few documents for outliers.
        ended = [
            start
            for start, documents in self._frames.items()
            for _ in documents
            if start + frame < time.time()
        ]
        self._last_to_close = ended[-MIN_DOCUMENTS_FOR_JUMP] if len(ended) >= MIN_DOCUMENTS_FOR_JUMP else -1
        self._unended = len(in_order) - len(ended)
        self._alerts: dict[str, Alert] = {}
        self._shown: deque[Text] = deque(maxlen=50)
        self._warming_up = True

    def waiting_for(self) -> str | None:
        return None if self._detector.ready and self._detector.metric("spanwatch_active") else "the detector"

    def step(self, progress: float) -> bool:
        while self._unsent and self._progress_at[self._unsent[0]] <= progress:
            documents = self._frames[self._unsent.popleft()]
            self._feed.add([list(map(encode, documents))])  # A pause inside a frame would close it.
            self._shown.append(_document_line(documents[len(documents) // 2]))
        self._feed.pump(done=int(self._detector.metric("spanwatch_records_total")))
        self._warming_up = bool(self._detector.metric("spanwatch_warming_up"))
        closed_until = self._detector.metric("spanwatch_frame_end_timestamp_seconds")
        closed = self._feed.done == len(self._data.documents) and closed_until > self._last_to_close
        for message in self._output.read(10_000):
            alert = msgspec.json.decode(message.value() or b"", type=Alert)
            self._alerts[alert.id] = alert
        return closed and self._deployment.is_read(self._output)

    def _stories(self) -> list[Alert]:
        new = (alert for alert in self._alerts.values() if alert.status == "new")
        return sorted(new, key=lambda alert: (alert.start, alert.log10_p))

    def status(self) -> str:
        return f"{self._feed.done:,} documents, {_count(len(self._stories()))}"

    def view(self, width: int, height: int) -> RenderableType:
        busiest = max(map(len, self._frames.values()))
        sent = itertools.islice(self._frames.items(), len(self._frames) - len(self._unsent))
        step = 0.999 / len(self._frames)
        volume = [(self._progress_at[start] + step, len(documents) / busiest) for start, documents in sent]
        alerted = [
            self._progress_at.get(alert.start.timestamp(), 0) + step * part
            for alert in self._alerts.values()
            for part in (0.25, 0.5, 0.75, 1)
        ]
        head = [screen.curve("Volume", volume, f"{self._feed.done:,} documents", width, alerted)]
        quiet = "Warming up: learning what is usual." if self._warming_up else "Nothing unusual so far."
        stories = [line for alert in self._stories() for line in _story(alert).split()[:2]]
        foot = stories[-2 * max(1, (height - 5) // 2) :] or [Text(quiet, "italic")]
        return screen.panel("Events", head, self._shown, height, foot)

    def report(self, console: Console) -> None:
        stories, planted = self._stories(), self._data.planted
        strongest = sorted(stories, key=lambda alert: alert.log10_p)[:REPORTED_STORIES]
        for alert in sorted(strongest, key=lambda alert: alert.start):
            console.print(_story(alert))
        shown = f"; the {len(strongest)} most significant are above" if len(stories) > len(strongest) else ""
        documents = len(self._data.documents)
        console.print(
            f"{_count(len(stories))} in {documents:,} documents and {len(self._frames):,} frames{shown}."
        )
        if self._unended:
            console.print(
                f"The last {self._unended:,} documents were not judged, as their frame has not ended."
            )
        if planted:
            if not any(planted in phrase.text.lower() for alert in stories for phrase in alert.phrases):
                raise SpanwatchError(f'the detector missed the planted complaint, "{planted}"')
            console.print(f'The planted complaint, "{planted}", was caught.', style="bold")


def _count(stories: int) -> str:
    return "1 story" if stories == 1 else f"{stories:,} stories"


def _document_line(document: Document) -> Text:
    when = time.strftime("%H:%M", time.gmtime(document.time))
    return Text(f"{when} {harmless(document.stream or ''):6} {harmless(document.text[:300])}", "dim")


def _story(alert: Alert) -> Text:
    return event_display.alert(msgspec.to_builtins(alert))
