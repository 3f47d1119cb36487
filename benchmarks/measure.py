"""Timing calls and commands, and printing the results as Markdown tables."""

import gc
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from spanwatch_services.local.processes import failed
from spanwatch_services.local.workers import clean_environment

ROOT = Path(__file__).resolve().parent.parent


def cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    """Of all threads. The benchmark's own heap is hidden from the garbage collector meanwhile."""
    gc.freeze()
    began = time.process_time()
    function(*arguments)
    seconds = time.process_time() - began
    gc.unfreeze()
    return seconds


class Cost(NamedTuple):
    cpu: float
    wall: float
    fixed_cpu: float  # Of the same command on a few records, such as for loading the model.
    peak_bytes: int

    @property
    def net_cpu(self) -> float:
        return self.cpu - self.fixed_cpu


def command_cost(arguments: Sequence[object], file: Path, one_core: bool = True) -> Cost:
    """Of `spanwatch ARGUMENTS FILE > FILE.out`, in a process that has run it on `sample_of(FILE)` before."""
    command = [sys.executable, "-m", "benchmarks.warm_command", file, sample_of(file), *arguments]
    cores = os.sched_getaffinity(0)
    done = subprocess.run(
        list(map(str, command)),
        cwd=ROOT,
        env=clean_environment(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, {max(cores)} if one_core else cores),
    )
    if done.returncode:
        raise failed(f"spanwatch {arguments[0]} failed", done.stderr)
    return Cost(*json.loads(done.stdout))


def sample_of(file: Path) -> Path:
    return file.with_name(f"sample-{file.name}")


def output_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.out")


def peak_bytes(pid: int) -> int:
    """Resident memory. getrusage would give the parent's peak, if that is higher."""
    (kibibytes,) = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return 1024 * int(kibibytes)


def number(value: float) -> str:
    """Three significant digits."""
    rounded = float(f"{value:.3g}")
    return f"{rounded:,.0f}" if abs(rounded) >= 100 else f"{rounded:g}"


def median(values: Iterable[float], unit: str = "") -> str:
    return number(statistics.median(values)) + unit


def spread(values: Iterable[float], unit: str = "") -> str:
    """The median, then the lowest and the highest."""
    values = list(values)
    return f"{median(values, unit)} ({number(min(values))}–{number(max(values))})"


def ratios(tops: Iterable[float], bottoms: Iterable[float]) -> list[float]:
    return [top / bottom for top, bottom in zip(tops, bottoms, strict=True)]


def percent(fraction: float) -> str:
    return f"{100 * fraction:.1f}"


def header(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in cells), "|", flush=True)
