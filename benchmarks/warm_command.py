"""`python -m benchmarks.warm_command FILE SAMPLE ARGUMENTS...` prints a command's cost without its start-up.

It runs `spanwatch ARGUMENTS SAMPLE` first, which imports the modules and loads the kernels.
"""

import contextlib
import json
import os
import sys
import time
from pathlib import Path

from benchmarks.measure import Cost, output_of, peak_bytes
from spanwatch_services.cli import app
from spanwatch_services.memory import tune_for_batches


def _seconds(arguments: list[str], file: str) -> tuple[float, float]:
    with output_of(Path(file)).open("w") as output, contextlib.redirect_stdout(output):
        cpu, wall = time.process_time(), time.perf_counter()
        app([*arguments, file], standalone_mode=False)
        return time.process_time() - cpu, time.perf_counter() - wall


def main(file: str, sample: str, *arguments: str) -> None:
    tune_for_batches()  # As the command's own `main` does.
    if arguments[0] == "events":  # A few documents raise no alert, so half the kernels would load later.
        from spanwatch.events import warm_up

        warm_up()
    _seconds([*arguments], sample)
    fixed_cpu, _ = _seconds([*arguments], sample)
    cpu, wall = _seconds([*arguments], file)
    print(json.dumps(Cost(cpu, wall, fixed_cpu, peak_bytes(os.getpid()))))


if __name__ == "__main__":
    main(*sys.argv[1:])
