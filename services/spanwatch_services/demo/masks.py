"""The demo's chapter on masks: personal data goes in, and does not come out."""

import msgspec
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch.records import Span
from spanwatch_services.demo.deployment import Feed, Servers
from spanwatch_services.demo.narrator import Narrator, Outcome
from spanwatch_services.terminal.display import label_color

_TEXTS = [
    "Please write to greg.lee@example.com or call +44 20 7946 0958",
    "Charged twice on 4111 1111 1111 1111 for order 20240309",
    "Login from 198.51.100.7 failed with password=hunter2",
]


class _Masked(msgspec.Struct):
    text: str
    spans: list[Span]


class MaskChapter:
    title = "Mask personal data"
    route = "messages > classifier --mask-without-model > masked messages"

    def __init__(self, servers: Servers) -> None:
        self._deployment = servers.deployment("-masks")
        self._classifier = self._deployment.start_worker("classifier", "--mask-without-model")
        self._feed = Feed(self._deployment, "test", partitions=1)
        self._output = self._deployment.follow("labeled")

    def run(self, narrator: Narrator) -> Outcome:
        narrator.status("Masking")
        self._deployment.wait_for_workers(self._classifier)
        narrator.say("In:")
        narrator.show(*map(Text, _TEXTS))
        narrator.pause(0.3)
        masked = list(map(self._mask, _TEXTS))
        if not all(record.spans for record in masked):
            raise SpanwatchError("the classifier left personal data unmasked")
        narrator.say("Out:")
        narrator.show(*map(_colored, masked))
        narrator.pause(0.3)
        values = sum(len(record.spans) for record in masked)
        return Outcome("Masks", f"{values} personal values hidden in {len(masked)} messages")

    def _mask(self, text: str) -> _Masked:
        answers: list[_Masked] = []

        def is_answered() -> bool:
            answers.extend(msgspec.json.decode(m.value() or b"", type=_Masked) for m in self._output.read(1))
            return bool(answers)

        self._feed.add([[msgspec.json.encode({"text": text})]])
        self._feed.pump(done=0)
        self._deployment.wait_until(is_answered, "a masked message")
        return answers[0]


def _colored(record: _Masked) -> Text:
    text = Text(record.text)
    for span in record.spans:
        text.stylize(f"bold {label_color(span.label)}", span.start, span.end)
    return text
