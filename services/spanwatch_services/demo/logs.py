"""The demo's chapter on logs: raw lines are parsed, and their incidents paged."""

import msgspec
from rich.text import Text

from spanwatch.events.alerts import Alert
from spanwatch.records import Span
from spanwatch_services.demo.deployment import Feed, Servers
from spanwatch_services.demo.narrator import Narrator, Outcome
from spanwatch_services.demo.replay import PastMessage, Replay, announce
from spanwatch_services.demo.shop_log import ATTACKER, FATAL_ERROR, shop_log
from spanwatch_services.terminal.display import colored_spans, counted

_FRAME_SECONDS = 300
_SHOWN_TEMPLATES = 3  # Those of a healthy shop.


class _Entry(msgspec.Struct):
    text: str
    template_id: str
    spans: list[Span]


class LogChapter:
    title = "Watch a log, with no labels and no settings"
    route = "raw lines > classifier --logs > detector > pages"

    def __init__(self, servers: Servers) -> None:
        self._deployment = deployment = servers.deployment("-logs")
        self._classifier = deployment.start_worker("classifier", "--logs")
        parsed = deployment.settings.topic("labeled")
        self._detector = deployment.start_worker(
            "detector", "--documents-topic", parsed, "--frame", f"{_FRAME_SECONDS}s"
        )
        self._parsed = deployment.follow("labeled")
        self._templates: set[str] = set()

    def run(self, narrator: Narrator) -> Outcome:
        narrator.status("Starting the workers")
        self._deployment.wait_for_workers(self._classifier, self._detector)
        lines = [PastMessage(line.time, line.text.encode(), line.text) for line in shop_log()]
        feed = Feed(self._deployment, "test", partitions=1)
        replay = Replay(self._deployment, feed, self._detector, lines, _FRAME_SECONDS)

        def on_step(pages: list[Alert]) -> None:
            narrator.show(*self._new_templates())
            announce(narrator, pages)

        narrator.say("Four hours of an invented shop's log go by. Each line's values are found:")
        replay.run(narrator, on_step)
        replay.require(ATTACKER, FATAL_ERROR)
        pages = counted(len(replay.pages), "page")
        return Outcome("Logs", f"{len(lines):,} raw lines parsed; {pages} for 2 planted incidents")

    def _new_templates(self) -> list[Text]:
        """The first entry of each template that has not been seen before, without its date."""
        entries = [
            msgspec.json.decode(each.value() or b"", type=_Entry) for each in self._parsed.read(10_000)
        ]
        firsts = []
        for entry in entries:
            if entry.template_id not in self._templates and len(self._templates) < _SHOWN_TEMPLATES:
                self._templates.add(entry.template_id)
                firsts.append(colored_spans(entry.text, entry.spans)[len("2024-03-07 ") :])
        return firsts
