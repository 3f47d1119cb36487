"""Runs the demo: starts everything, runs its chapters in turn, sums them up, and cleans up."""

import signal
from collections.abc import Callable, Sequence

from rich.text import Text

from spanwatch.compiling import compile_kernels
from spanwatch_services.demo.deployment import Servers
from spanwatch_services.demo.narrator import Chapter, Narrator

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def run(servers: Servers, chapters: Sequence[Callable[[Servers], Chapter]], seconds: float) -> None:
    narrator = Narrator(seconds / len(chapters))
    for number in _STOP_SIGNALS:
        signal.signal(number, _interrupt)
    with servers:
        servers.start()
        compile_kernels()  # Once, and not in each worker.
        started = [chapter(servers) for chapter in chapters]
        broker = f"Kafka at {servers.settings.kafka}" if servers.provided.kafka else "a built-in Kafka broker"
        narrator.heading("spanwatch demo", f"Real workers, on Redis and {broker}. Ctrl-C stops it.")
        outcomes = []
        for position, chapter in enumerate(started, 1):
            narrator.heading(f"{position}. {chapter.title}", chapter.route)
            with narrator.working():
                outcomes.append(chapter.run(narrator))
    narrator.heading("What you saw")
    narrator.show(*(Text.assemble((f"{job:<9}", "bold green"), seen) for job, seen in outcomes))
    ending = "All that the demo started has stopped."
    if servers.provided.name and (servers.provided.kafka or servers.provided.redis):
        ending += f" Topics and keys whose names start with {servers.settings.name} are kept."
    narrator.say(f"{ending}\nNext, try a log of your own: spanwatch logs FILE")


def _interrupt(*_: object) -> None:
    """The first signal ends the demo. Later ones must not cut the cleaning up short."""
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt
