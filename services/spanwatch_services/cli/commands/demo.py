"""`spanwatch demo`."""

import dataclasses
import os
import uuid
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.inputs import reads
from spanwatch_services.cli.options import with_settings
from spanwatch_services.cli.tokens import choose_tokens
from spanwatch_services.settings.settings import KEYS, Settings

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch, ReadOptions

# The others could point the demo at a real deployment's topics, or change the records that it expects.
_KEPT = ("name", "kafka", "redis", "librdkafka", "oauth_callback", "connect_timeout", "delivery")
_SHOWN = ("tokens", "paper", "frame")


def _file(help: str) -> Any:
    return typer.Option(metavar="FILE", help=help)


@with_settings(*_SHOWN, "delivery")
@reads("training", "documents")
def demo(
    settings: Settings,
    reading: "ReadOptions",
    context: typer.Context,
    train: Annotated[str | None, _file("Labeled records to teach, in place of generated ones.")] = None,
    test: Annotated[str | None, _file("Labeled records to score on.")] = None,
    documents: Annotated[str | None, _file("Documents to watch, in place of generated ones.")] = None,
    seconds: Annotated[
        float, typer.Option(min=0, help="Time for reading, in all. 0: as fast as it can.")
    ] = 36,
    feed: Annotated[
        bool, typer.Option("--feed", help="Start nothing: send generated data to your workers until stopped.")
    ] = False,
) -> None:
    """Watch logs, labels, masks and alerts at work, in a minute.

    It starts its own servers unless you name yours. On yours it works under a name of its own, and removes
    its topics and keys unless you give --name.

    Example: spanwatch demo --train train.jsonl --test test.jsonl
    """
    from spanwatch.formats import read_batches
    from spanwatch_services.demo import runner, traffic
    from spanwatch_services.demo.deployment import Provided, Servers
    from spanwatch_services.demo.detection import DocumentChapter, SupportChapter
    from spanwatch_services.demo.labeling import ScoreChapter, TeachingChapter
    from spanwatch_services.demo.logs import LogChapter
    from spanwatch_services.demo.masks import MaskChapter
    from spanwatch_services.demo.narrator import Chapter

    frame = settings.detector_options().frame
    if bool(train) != bool(test):
        raise SpanwatchError("give --train and --test together")
    if feed and (train or documents):
        raise SpanwatchError("--feed sends generated data; to send a file, use `spanwatch send`")
    if feed:
        return traffic.feed(settings, frame)

    def chosen(key: str) -> bool:
        given = context.params[key] or os.environ.get(f"SPANWATCH_{key.upper()}")
        return bool(given) or getattr(settings, key) != KEYS[key].default

    provided = Provided(*map(chosen, Provided._fields))
    ours = Settings(**{key: getattr(settings, key) for key in _KEPT + _SHOWN}, grace="2s")
    if not provided.name:
        ours = dataclasses.replace(ours, name=f"spanwatch-demo-{uuid.uuid4().hex[:8]}")
    chapters: list[Callable[[Servers], Chapter]] = []
    if train and test:
        tokens, batches = choose_tokens(read_batches([train], "training", **reading), settings.tokens)
        ours = dataclasses.replace(ours, tokens=tokens)
        test_records = _records(read_batches([test], "training", **reading), test)
        chapters.append(partial(ScoreChapter, training=_records(batches, train), test=test_records))
    if documents:
        records = _records(read_batches([documents], "documents", **reading), documents)
        chapters.append(partial(DocumentChapter, documents=records))
    servers = Servers(ours, provided, skip_bad=bool(reading["on_bad"]))
    return runner.run(
        servers, chapters or [LogChapter, TeachingChapter, MaskChapter, SupportChapter], seconds
    )


def _records(batches: Iterable["FileBatch"], path: str) -> list[Any]:
    if not (records := [record for batch in batches for record in batch.records]):
        raise SpanwatchError(f"{path} holds no record")
    return records
