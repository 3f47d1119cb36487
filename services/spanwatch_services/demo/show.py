"""Runs the demo: starts everything, plays its acts side by side, reports, and cleans up."""

import itertools
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch_services.demo.stage import Stage
from spanwatch_services.local.redis_server import REDIS
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal import display

PATIENCE_SECONDS = 600  # How long nothing at all may change; compiling on a slow machine takes minutes.
STEP_SECONDS = 0.1
_ENDINGS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Act(Protocol):
    def waiting_for(self) -> str | None:
        """What must still start, if anything."""

    def step(self, progress: float) -> bool:
        """Send what is due, from 0 to 1 of the way through the show, and read. True when all is done."""

    def status(self) -> str: ...

    def view(self, width: int, height: int) -> RenderableType: ...

    def report(self, console: Console) -> None:
        """Print the outcome. Raises if it is not what was promised."""


class Venue(NamedTuple):
    """Which of the servers and the name in the settings are the user's choice. We supply the rest."""

    kafka: bool
    redis: bool
    name: bool


def run(
    settings: Settings, venue: Venue, acts: Sequence[Callable[[Stage], Act]], seconds: float, skip_bad: bool
) -> None:
    console = display.console()
    for number in _ENDINGS:
        signal.signal(number, _interrupt)
    if not venue.redis:
        REDIS.require()  # Before any spinner, since installing it is announced.
    with Stage(settings, skip_bad) as stage:
        with display.console(stderr=True).status("Starting the servers") as spinner:
            stage.borrow_redis(keep=venue.name) if venue.redis else stage.start_redis()
            stage.borrow_kafka(keep=venue.name) if venue.kafka else stage.start_broker()
            playing = [act(stage) for act in acts]
            _wait_for_workers(stage, playing, spinner.update)
        _play(stage, playing, seconds, console)
        stage.check()
        console.soft_wrap = True
        for act in playing:
            console.print()
            act.report(console)
    kept = f" Topics and keys under the name {settings.name} are kept." * (
        venue.name and (venue.kafka or venue.redis)
    )
    console.print(f"\nEverything that the demo started has been stopped.{kept}", style="dim")


def _interrupt(*_: object) -> None:
    """The first signal ends the show. Later ones must not cut the cleaning up short."""
    for number in _ENDINGS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _wait_for_workers(stage: Stage, acts: Sequence[Act], say: Callable[[str], None]) -> None:
    compiling, deadline = False, time.monotonic() + PATIENCE_SECONDS
    while awaited := " and ".join(filter(None, [act.waiting_for() for act in acts])):
        say(f"Waiting for {awaited}")
        _pause(stage, deadline, awaited)
        if not compiling and (compiling := any("Compiling" in worker.log for worker in stage.workers)):
            display.note("compiling for this machine, which may take a minute; later runs start at once")


def _pause(stage: Stage, deadline: float, awaited: str) -> None:
    time.sleep(-time.monotonic() % STEP_SECONDS)
    stage.check()
    if time.monotonic() > deadline:
        raise SpanwatchError(f"gave up waiting for {awaited}")


def _play(stage: Stage, acts: Sequence[Act], seconds: float, console: Console) -> None:
    began = changed = noted = time.monotonic()
    status, unfinished = "", list(acts)
    with Live(console=console, auto_refresh=False, transient=not console.is_terminal) as live:
        while unfinished:
            now = time.monotonic()
            progress = min(1.0, (now - began) / seconds) if seconds else 1.0
            unfinished = [act for act in unfinished if not act.step(progress)]
            if status != (status := "; ".join(act.status() for act in acts)):
                changed = now
            _pause(stage, changed + PATIENCE_SECONDS, f"the workers, at {status}")
            if console.is_terminal:
                live.update(_view(stage, acts, console), refresh=True)
            elif now > noted + 2:
                noted = now
                display.note(status)


def _view(stage: Stage, acts: Sequence[Act], console: Console) -> RenderableType:
    width, height = min(console.width, 140), min(console.height - 2, 32)
    broker = "built-in broker" if stage.built_in_broker else f"Kafka at {stage.settings.kafka}"
    roles = itertools.groupby(sorted(worker.service for worker in stage.workers))
    workers = ", ".join(role if (n := len(list(same))) == 1 else f"{n} {role}s" for role, same in roles)
    title = Text.assemble(("spanwatch", "bold"), (f"  {broker}, Redis, {workers}", "dim"), no_wrap=True)
    heights = [height] if len(acts) == 1 else [height - height * 2 // 5, height * 2 // 5]
    return Group(title, *(act.view(width, each) for act, each in zip(acts, heights, strict=True)))
