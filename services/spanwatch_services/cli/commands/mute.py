"""`spanwatch mute`."""

from typing import Annotated

import typer

from spanwatch.errors import SpanwatchError
from spanwatch_services.cli.options import with_settings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal.display import harmless, note


@with_settings("mutes_topic")
def mute(
    settings: Settings,
    phrase: Annotated[
        str | None, typer.Argument(help="Words, a value or a stream's name. Without one, list the mutes.")
    ] = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End the mute after 30m, 2h or 7d.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="End the mute now.")] = False,
) -> None:
    """Stop a running detector's alerts about a phrase, from its next frame on.

    Example: spanwatch mute "planned maintenance" --for 2h
    """
    from spanwatch.events.options import parse_duration
    from spanwatch.parsing.times import format_time
    from spanwatch_services.detector.mutes import MuteTopic
    from spanwatch_services.kafka.cluster import Cluster

    if (remove or duration) and phrase is None:
        raise SpanwatchError("name the phrase")
    if remove and duration:
        raise SpanwatchError("--remove and --for contradict each other")
    seconds = parse_duration(duration) if duration else None
    topic = MuteTopic(Cluster(settings))
    if phrase is not None and remove:
        topic.remove(phrase)
        note(f"{phrase!r} is no longer muted")
        return
    mutes = topic.in_force() if phrase is None else [topic.add(phrase, seconds)]
    for each in mutes:
        until = "until removed" if each.until is None else f"until {format_time(round(each.until))}"
        typer.echo(f"{harmless(each.phrase)}\t{until}")
    if not mutes:
        note("nothing is muted here; a detector may also have mutes among its settings")
