"""Runs the demo: starts everything, runs its scenarios side by side, reports, and cleans up."""

import itertools
import signal
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.text import Text

from spanwatch.errors import SpanwatchError
from spanwatch_services.demo.deployment import Deployment
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal import display

STALL_SECONDS = 600  # How long nothing at all may change; compiling on a slow machine takes minutes.
STEP_SECONDS = 0.1
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Scenario(Protocol):
    def waiting_for(self) -> str | None:
        """What must still start, if anything."""

    def step(self, progress: float) -> bool:
        """Send what is due, from 0 to 1 of the way through the demo, and read. True when all is done."""

    def status(self) -> str: ...

    def view(self, width: int, height: int) -> RenderableType: ...

    def report(self, console: Console) -> None:
        """Print the outcome. Raises if it is not what was promised."""


class Provided(NamedTuple):
    """Which of the servers and the name in the settings are the user's choice. We supply the rest."""

    kafka: bool
    redis: bool
    name: bool


def run(
    settings: Settings,
    provided: Provided,
    scenarios: Sequence[Callable[[Deployment], Scenario]],
    seconds: float,
    skip_bad: bool,
) -> None:
    console = display.console()
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with Deployment(settings, skip_bad) as deployment:
        with display.console(stderr=True).status("Starting the servers") as spinner:
            if provided.redis:
                deployment.use_existing_redis(keep=provided.name)
            else:
                deployment.start_redis()
            if provided.kafka:
                deployment.use_existing_kafka(keep=provided.name)
            else:
                deployment.start_broker()
            running = [scenario(deployment) for scenario in scenarios]
            _wait_for_workers(deployment, running, spinner.update)
        _run_to_end(deployment, running, seconds, console)
        deployment.check()
        console.soft_wrap = True
        for scenario in running:
            console.print()
            scenario.report(console)
    ending = "Everything that the demo started has been stopped."
    if provided.name and (provided.kafka or provided.redis):
        ending += f" Topics and keys under the name {settings.name} are kept."
    console.print(f"\n{ending}", style="dim")


def _interrupt(*_: object) -> None:
    """The first signal ends the demo. Later ones must not cut the cleaning up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def _wait_for_workers(
    deployment: Deployment, scenarios: Sequence[Scenario], say: Callable[[str], None]
) -> None:
    compiling, deadline = False, time.monotonic() + STALL_SECONDS
    while awaited := " and ".join(filter(None, [scenario.waiting_for() for scenario in scenarios])):
        say(f"Waiting for {awaited}")
        _pause(deployment, deadline, awaited)
        if not compiling and (compiling := any("Compiling" in worker.log for worker in deployment.workers)):
            display.note("compiling for this machine, which may take a minute; later runs start at once")


def _pause(deployment: Deployment, deadline: float, awaited: str) -> None:
    time.sleep(-time.monotonic() % STEP_SECONDS)
    deployment.check()
    if time.monotonic() > deadline:
        raise SpanwatchError(f"gave up waiting for {awaited}")


def _run_to_end(
    deployment: Deployment, scenarios: Sequence[Scenario], seconds: float, console: Console
) -> None:
    began = changed = noted = time.monotonic()
    status, unfinished = "", list(scenarios)
    with Live(console=console, auto_refresh=False, transient=not console.is_terminal) as live:
        while unfinished:
            now = time.monotonic()
            progress = min(1.0, (now - began) / seconds) if seconds else 1.0
            unfinished = [scenario for scenario in unfinished if not scenario.step(progress)]
            latest = "; ".join(scenario.status() for scenario in scenarios)
            if latest != status:
                status, changed = latest, now
            _pause(deployment, changed + STALL_SECONDS, f"the workers, at {status}")
            if console.is_terminal:
                live.update(_view(deployment, scenarios, console), refresh=True)
            elif now > noted + 2:
                noted = now
                display.note(status)


def _view(deployment: Deployment, scenarios: Sequence[Scenario], console: Console) -> RenderableType:
    width, height = min(console.width, 140), min(console.height - 2, 32)
    broker = "built-in broker" if deployment.built_in_broker else f"Kafka at {deployment.settings.kafka}"
    roles = itertools.groupby(sorted(worker.service for worker in deployment.workers))
    workers = ", ".join(role if (n := len(list(same))) == 1 else f"{n} {role}s" for role, same in roles)
    title = Text.assemble(("spanwatch", "bold"), (f"  {broker}, Redis, {workers}", "dim"), no_wrap=True)
    heights = [height] if len(scenarios) == 1 else [height - height * 2 // 5, height * 2 // 5]
    return Group(
        title, *(scenario.view(width, each) for scenario, each in zip(scenarios, heights, strict=True))
    )
