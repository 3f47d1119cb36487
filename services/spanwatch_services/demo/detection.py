"""The demo's chapters on documents: an invented support desk, or the user's own file."""

import time
from collections.abc import Callable

import msgspec
from rich.text import Text

from spanwatch.events.alerts import Alert
from spanwatch.parsing.parser import Parser, encode
from spanwatch.records import Document
from spanwatch_services.demo.deployment import Feed, Servers
from spanwatch_services.demo.narrator import Narrator, Outcome
from spanwatch_services.demo.replay import PastMessage, Replay, announce, page_text
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.terminal.display import counted

_SHOWN_PAGES = 10
_LAST_FRAME_ENDS = 1_709_816_400  # 2024-03-07 13:00.
_FRAMES = 40
_CHAT_OUTAGE = range(16, 20)  # Frames.
_COMPLAINT_SHARES = {28: 0.12, 29: 0.25, 30: 0.3, 31: 0.2, 32: 0.1}  # By frame.


class DocumentChapter:
    title = "Watch your documents"
    route = "documents > detector > pages"

    def __init__(self, servers: Servers, documents: list[Document]) -> None:
        self._deployment, self._documents = servers.deployment(), documents
        self._detector = self._deployment.start_worker("detector")

    def run(self, narrator: Narrator) -> Outcome:
        replay = self._replay(narrator, lambda pages: None)
        strongest = sorted(replay.pages.values(), key=lambda page: page.log10_p)[:_SHOWN_PAGES]
        if len(strongest) < len(replay.pages):
            narrator.say(f"The {_SHOWN_PAGES} most significant pages:")
        else:
            narrator.say("Paged:" if strongest else "Nothing was unusual.")
        narrator.show(*map(page_text, sorted(strongest, key=lambda page: page.start)))
        if replay.unjudged:
            narrator.say(
                f"The last {replay.unjudged:,} documents were not judged: their frame has not ended."
            )
        return Outcome(
            "Events", f"{counted(len(self._documents), 'document')}; {counted(len(replay.pages), 'page')}"
        )

    def _replay(self, narrator: Narrator, on_step: Callable[[list[Alert]], None]) -> Replay:
        narrator.status("Starting the detector")
        self._deployment.wait_for_workers(self._detector)
        messages = [PastMessage(each.time, encode(each), _line(each)) for each in self._documents]
        frame = self._deployment.settings.detector_options().frame
        replay = Replay(
            self._deployment, Feed(self._deployment, "documents"), self._detector, messages, frame
        )
        replay.run(narrator, on_step)
        return replay


class SupportChapter(DocumentChapter):
    title = "Watch a support desk, with no rules"
    route = "messages > detector > pages"

    def __init__(self, servers: Servers) -> None:
        super().__init__(servers, _support_desk(servers.settings.detector_options().frame))

    def run(self, narrator: Narrator) -> Outcome:
        narrator.say("Invented customers write by chat, e-mail and app. Most of it is routine:")
        samples = [document for document in self._documents[::20] if len(document.text) < 60]
        narrator.show(*(Text(_line(document)) for document in samples[:3]))
        replay = self._replay(narrator, lambda pages: announce(narrator, pages))
        replay.require(COMPLAINTS[0].phrase, "chat: 0 documents")
        pages = counted(len(replay.pages), "page")
        return Outcome("Support", f"{len(self._documents):,} messages read; {pages} for 2 planted incidents")


def _support_desk(frame_seconds: int) -> list[Document]:
    """Always the same messages. Chat falls silent for a while, and later many customers complain."""
    first, parser = (_LAST_FRAME_ENDS // frame_seconds - _FRAMES) * frame_seconds, Parser()
    documents = []
    for index in range(_FRAMES):
        share = _COMPLAINT_SHARES.get(index, 0)
        for message in support_messages(
            0, frame_seconds, int(110 / (1 - share)), index, COMPLAINTS[0], share
        ):
            document = parser.document(msgspec.json.encode(message | {"id": None}), None)
            document.time += first + index * frame_seconds
            if not (document.stream == "chat" and index in _CHAT_OUTAGE):
                documents.append(document)
    return documents


def _line(document: Document) -> str:
    return f"{time.strftime('%H:%M', time.gmtime(document.time))} {document.stream or '':6} {document.text}"
