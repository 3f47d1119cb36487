"""`spanwatch demo`."""

import dataclasses
import os
import uuid
from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.commands.train import choose_tokens
from spanwatch_services.cli.inputs import reads
from spanwatch_services.cli.options import with_settings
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
    seconds: Annotated[float, typer.Option(min=0, help="Spread the input over this long.")] = 20,
    feed: Annotated[
        bool, typer.Option("--feed", help="Start nothing: send generated data to your workers until stopped.")
    ] = False,
) -> None:
    """Watch everything work, live, and get a score. It starts its own servers unless you name yours.

    On your servers it works under a name of its own, and removes its topics and keys unless you give --name.

    Example: spanwatch demo --train train.jsonl --test test.jsonl
    """
    from spanwatch.formats import read_batches
    from spanwatch_services.demo import runner, traffic
    from spanwatch_services.demo.deployment import Deployment
    from spanwatch_services.demo.detection import DetectionData, DetectionScenario, generated_documents
    from spanwatch_services.demo.labeling import LabelingData, LabelingScenario, generated_records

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

    provided = runner.Provided(*map(chosen, runner.Provided._fields))
    ours = Settings(**{key: getattr(settings, key) for key in _KEPT + _SHOWN}, grace="2s")
    if not provided.name:
        ours = dataclasses.replace(ours, name=f"spanwatch-demo-{uuid.uuid4().hex[:8]}")
    scenarios: list[Callable[[Deployment], runner.Scenario]] = []
    if train and test:
        tokens, batches = choose_tokens(read_batches([train], "training", **reading), settings.tokens)
        ours = dataclasses.replace(ours, tokens=tokens)
        records = LabelingData(
            _records(batches, train), _records(read_batches([test], "training", **reading), test)
        )
        scenarios.append(partial(LabelingScenario, data=records))
    if documents:
        data = DetectionData(_records(read_batches([documents], "documents", **reading), documents))
        scenarios.append(partial(DetectionScenario, data=data, frame=frame))
    if not scenarios:
        scenarios.append(partial(LabelingScenario, data=generated_records()))
        scenarios.append(partial(DetectionScenario, data=generated_documents(frame), frame=frame))
    return runner.run(ours, provided, scenarios, seconds, skip_bad=bool(reading["on_bad"]))


def _records(batches: Iterable["FileBatch"], path: str) -> list[Any]:
    if not (records := [record for batch in batches for record in batch.records]):
        raise SpanwatchError(f"{path} holds no record")
    return records
