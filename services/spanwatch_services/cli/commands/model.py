"""`spanwatch model ...`: the model in Redis."""

import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.options import with_settings
from spanwatch_services.cli.outputs import MODEL, prepare_output
from spanwatch_services.offsets import ids_differ
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal.display import counted, note, write_json, write_output
from spanwatch_services.terminal.model_summary import print_snapshots, print_summary

if TYPE_CHECKING:
    from spanwatch_services.model_store.snapshot_store import SnapshotStore
    from spanwatch_services.model_store.state_store import Head, StateStore

app = typer.Typer(
    name="model",
    help="Look at, back up, pin or rebuild the model in Redis.\n\nExample: spanwatch model show",
    no_args_is_help=True,
)

ModelFile = Annotated[Path, typer.Argument(metavar="FILE", help="A model file.")]


@app.command()
@with_settings()
def show(
    settings: Settings,
    file: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A model file, in place of Redis.")
    ] = None,
) -> None:
    """Show what has been learned: labels, lengths, typical words, and what follows what.

    Example: spanwatch model show addresses.model
    """
    from spanwatch.labeling import Model
    from spanwatch_services.model_store.model_files import load_model

    if file:
        model = load_model(file)
    else:
        state = _state(settings)  # Before a rebuild has begun, it has only the options.
        model = state.read() or Model(**state.head.options if state.head else {})
        if state.head is None:
            note(_no_model(settings))
        _note_pin(settings)
    summary = model.summary(details=True)
    if sys.stdout.isatty():
        print_summary(summary)
    else:
        write_json(summary)


@app.command()
@with_settings()
def templates(settings: Settings) -> None:
    """Write the log templates in Redis to standard output, for a backup or for `logs --templates`.

    Example: spanwatch model templates > app.templates
    """
    from spanwatch.log_templates.storage import encode_file
    from spanwatch_services.model_store.redis_blobs import Storage
    from spanwatch_services.model_store.template_store import TemplateStore

    found = TemplateStore(Storage(settings)).read_all()
    if not found:
        raise SpanwatchError(f"Redis has no log templates under the name {settings.name}")
    write_output(encode_file(found))


@app.command()
@with_settings()
def export(
    settings: Settings,
    file: ModelFile,
    snapshot: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Save this snapshot of `model list`. It can label, but not learn."),
    ] = None,
) -> None:
    """Save the model in Redis as a file, for a backup or for `label` and `classifier --model`.

    Example: spanwatch model export backup.model
    """
    from spanwatch_services.model_store.model_files import save_model, save_snapshot
    from spanwatch_services.model_store.state_store import to_provenance

    prepare_output(file, MODEL)
    if snapshot is not None:
        store = _snapshots(settings)
        entry = store.find(snapshot)
        save_snapshot(store.load(entry), file)
        note(f"saved snapshot {entry.id}, of {counted(entry.records, 'record')}, as {file}")
        return
    state = _state(settings)
    model = state.read()
    if (head := state.head) and (head.log is None or head.progress.rebuild_until):
        raise SpanwatchError("the model is being rebuilt; export it once the trainer has caught up")
    if head is None or model is None:
        raise SpanwatchError(_no_model(settings))
    model.provenance = to_provenance(head.progress)
    save_model(model, file)
    note(f"saved a model of {counted(model.records, 'record')} as {file}")
    _note_pin(settings)


@app.command("import")
@with_settings("keep_snapshots", "offsets_topic")
def import_(
    settings: Settings,
    file: ModelFile,
    force: Annotated[bool, typer.Option("--force", help="Replace a model that has learned records.")] = False,
) -> None:
    """Make a file the model in Redis. Training goes on from where it stands in the topic.

    If Redis has no model, training goes on from where the file was exported.

    Example: spanwatch model import addresses.model
    """
    from msgspec.structs import replace

    from spanwatch_services.model_store.model_files import load_model
    from spanwatch_services.model_store.state_store import from_provenance

    model, state = load_model(file), _state(settings)
    if not force and (old := state.read()) is not None and old.records:
        raise SpanwatchError(
            f"Redis holds a model of {counted(old.records, 'record')}; export it, then use --force"
        )
    head = _head_if_readable(state)
    # The place in the topic stays; what describes the old model goes.
    progress = replace(
        head.progress if head else from_provenance(model.provenance),
        rebuild_until={},
        reported={},
        skipped={},
        replayable=False,
        replaced=_now_after(head),
    )
    model.provenance = b""  # Redis has the place from now on.
    state.overwrite(model, progress)
    _snapshots(settings).publish(
        model.snapshot(),
        settings.keep_snapshots,
        verify_owner=lambda: None,
        records_learned=model.records_learned,
    )
    note(f"imported a model of {counted(model.records, 'record')}")
    _copy_to_kafka(settings)
    _note_pin(settings)


@app.command("list")
@with_settings()
def list_(settings: Settings) -> None:
    """List the kept snapshots, newest first, each with its F1 on earlier training records.

    Example: spanwatch model list
    """
    from spanwatch.parsing.times import format_time

    catalog = _snapshots(settings).catalog()
    snapshots = [
        {
            "id": entry.id,
            "published": format_time(int(entry.time)),
            "records": entry.records,
            "bytes": entry.blob.size,
            "score": None if entry.score is None else round(entry.score, 4),
            "in_use": entry == catalog.wanted(),
            "pinned": entry == catalog.wanted() and catalog.pinned is not None,
            "held": entry == catalog.held,
        }
        for entry in reversed(catalog.kept)
    ]
    if sys.stdout.isatty():
        print_snapshots(snapshots)
    else:
        for snapshot in snapshots:
            write_json(snapshot)


@app.command()
@with_settings("offsets_topic")
def pin(
    settings: Settings,
    snapshot: Annotated[
        str | None, typer.Argument(help="An id from `model list`, or its start; by default the one in use.")
    ] = None,
) -> None:
    """Hold all classifiers on one snapshot while training goes on.

    Example: spanwatch model pin 3f9a
    """
    entry = _snapshots(settings).pin(snapshot)
    note(f"classifiers are pinned to {entry.id}, of {counted(entry.records, 'record')}")
    _copy_to_kafka(settings)


@app.command()
@with_settings("offsets_topic")
def unpin(settings: Settings) -> None:
    """Let classifiers follow the newest snapshot again.

    Example: spanwatch model unpin
    """
    _snapshots(settings).unpin()
    note("classifiers follow the newest snapshot")
    _copy_to_kafka(settings)


@app.command()
@with_settings("keep_snapshots")
def accept(settings: Settings) -> None:
    """Publish the snapshot that the trainer holds back as worse, because the change is meant.

    Example: spanwatch model accept
    """
    entry = _snapshots(settings).accept(settings.keep_snapshots)
    note(
        f"published {entry.id}, of {counted(entry.records, 'record')}; later snapshots are judged against it"
    )
    _note_pin(settings)


@app.command()
@with_settings("training_topic", "offsets_topic")
def rebuild(
    settings: Settings,
    force: Annotated[
        bool, typer.Option("--force", help="Even if the topic lacks some learned records.")
    ] = False,
) -> None:
    """Have the trainer relearn the training topic from its start.

    Classifiers keep their snapshot until the trainer has caught up.

    Example: spanwatch model rebuild
    """
    from spanwatch_services.kafka.cluster import Cluster
    from spanwatch_services.model_store.state_store import Progress
    from spanwatch_services.trainer.recovery import why_not_replayable

    cluster, state = Cluster(settings), _state(settings)
    topic = cluster.describe(settings.topic("training"))
    head = _head_if_readable(state)
    loss = why_not_replayable(cluster, topic)
    if head and (head.progress.is_foreign or ids_differ(head.progress.topic_id, topic.id)):
        loss = f"it was imported, or learned from a topic before this {topic.name}"
    if loss and not force:
        raise SpanwatchError(
            f"a rebuild would lose part of the model, as {loss}; export it, then use --force"
        )
    state.overwrite(None, Progress(replaced=_now_after(head)), like=head)
    note(f"the trainer will relearn {topic.name}; start one if none is running")
    _copy_to_kafka(settings)


def _copy_to_kafka(settings: Settings) -> None:
    """The command is in force already. The copy tells workers that start later if Redis has lost it."""
    from spanwatch_services.kafka import last_commands
    from spanwatch_services.kafka.cluster import Cluster
    from spanwatch_services.model_store import pins
    from spanwatch_services.offsets import ids_differ

    head = _head_if_readable(_state(settings))
    if settings.kafka == Settings.kafka and not (head and head.progress.offsets):
        return  # Nothing says that there is a Kafka: `serve` needs none.
    try:
        cluster = Cluster(settings)
        if settings.kafka == Settings.kafka and head:  # The default may be another deployment's broker.
            topic = cluster.describe(head.progress.topic_name or settings.topic("training"))
            if ids_differ(topic.id, head.progress.topic_id):
                raise SpanwatchError(f"the model did not learn from Kafka at {settings.kafka}; give --kafka")
        ours = pins.to_offset_metadata(
            _snapshots(settings).catalog().pin, head.progress.replaced if head else 0
        )
        both = [ours, last_commands.read(cluster)]
        last_commands.write(
            cluster, pins.to_offset_metadata(pins.latest_pin(both), pins.latest_replacement(both))
        )
    except SpanwatchError as error:
        note(f"{error}. Until a worker has seen this command, a failover of Redis could undo it")


def _now_after(head: "Head | None") -> float:
    """The time, but later than the head's last replacement even if this machine's clock is behind."""
    return max(time.time(), head.progress.replaced + 0.001 if head else 0)


def _no_model(settings: Settings) -> str:
    return f"Redis holds no model named {settings.name}; check --name and --redis"


def _note_pin(settings: Settings) -> None:
    from spanwatch_services.stored_json import Damaged

    with suppress(Damaged):  # The model itself is whole.
        catalog = _snapshots(settings).catalog()
        if catalog.held:
            note("this is the trainer's model, whose snapshot is held back; see `spanwatch model list`")
        if pinned := catalog.pinned:
            note(f"this is the trainer's model; classifiers stay on {pinned} until `spanwatch model unpin`")


def _state(settings: Settings) -> "StateStore":
    from spanwatch_services.model_store.redis_blobs import Storage
    from spanwatch_services.model_store.state_store import StateStore

    return StateStore(Storage(settings))


def _snapshots(settings: Settings) -> "SnapshotStore":
    from spanwatch_services.model_store.redis_blobs import Storage
    from spanwatch_services.model_store.snapshot_store import SnapshotStore

    return SnapshotStore(Storage(settings))


def _head_if_readable(state: "StateStore") -> "Head | None":
    from spanwatch_services.stored_json import Damaged

    try:
        return state.refresh()
    except Damaged:
        return None
