"""`python -m benchmarks [SECTION...] [--data FOLDER]`: prints Markdown tables."""

import argparse
import inspect
import os
import platform
import re
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.sections import (
    accuracy,
    alerts,
    avro,
    decoder,
    files,
    growth,
    integrations,
    interfaces,
    knowledge,
    live,
    logs,
    masks,
    paper,
    readers,
    robustness,
    scaling,
    services,
    serving,
    teaching,
    widths,
)

GROUPS = {
    "speed": [
        files.label,
        decoder.decoder,
        files.train,
        knowledge.knowledge_speed,
        files.events,
        alerts.alert_costs,
        files.tree,
        logs.log_speed,
        masks.recognizers,
        masks.mask_speed,
        services.classifier,
        services.masking_classifier,
        services.log_classifier,
        avro.avro_classifier,
        services.trainer,
        services.detector,
        live.latency,
        serving.serve,
        serving.serve_growth,
        scaling.small_jobs,
        scaling.cores,
        growth.label_growth,
        growth.event_growth,
        widths.width_growth,
        growth.field_growth,
        scaling.labels,
        scaling.commands,
        interfaces.interfaces,
        readers.readers,
        readers.data_frames,
        integrations.integrations,
        scaling.first_run,
    ],
    "quality": [
        accuracy.accuracy,
        accuracy.few_examples,
        knowledge.knowledge,
        knowledge.knowledge_orders,
        knowledge.word_lists,
        teaching.picks,
        accuracy.new_templates,
        robustness.order,
        robustness.bad_batches,
        robustness.letter_case,
        accuracy.calibration,
        accuracy.dna,
        alerts.false_alerts,
        logs.log_quality,
        masks.mask_quality,
        live.service_accuracy,
    ],
    "paper": [paper.paper_streams, paper.paper_lengths],
}
SECTIONS = {section.__name__.replace("_", "-"): section for group in GROUPS.values() for section in group}


def _parser() -> argparse.ArgumentParser:
    listing = "\n".join(
        f"{group}:\n"
        + "".join(f"  {n:20}{inspect.getdoc(s)}\n" for n, s in SECTIONS.items() if s in sections)
        for group, sections in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure spanwatch beside its peers.",
        epilog=listing,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "sections",
        nargs="*",
        metavar="SECTION",
        default=["speed"],
        help="sections or groups (default: speed)",
    )
    add(
        "--data",
        type=Path,
        metavar="FOLDER",
        help="use spans/NAME/{train,test}.jsonl and events/NAME/documents.jsonl.gz, not generated data",
    )
    add("--set", action="append", default=[], metavar="NAME", help="only this data set; repeatable")
    add("--runs", type=int, default=3, metavar="N", help="of each timing (default: 3)")
    add("--figures", type=Path, metavar="FOLDER", help="draw the paper's figures here")
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spanwatch-benchmarks"
    add("--cache", type=Path, default=cache, metavar="FOLDER", help="for batch CRFs (default: %(default)s)")
    return parser


def _machine() -> str:
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    cores, load = len(os.sched_getaffinity(0)), os.getloadavg()[0]
    return f"{names[0]}, {cores} cores, load {load:.1f}, Python {platform.python_version()}"


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    if unknown := set(options.sections) - GROUPS.keys() - SECTIONS.keys():
        parser.error(f"no section is named {min(unknown)}; --help lists them")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.data and not any((options.data / kind).is_dir() for kind in ("spans", "events")):
        parser.error(f"{options.data} has neither a folder spans nor a folder events")
    print(f"{_machine()}. Timings are the median (lowest–highest) of {options.runs} runs.")
    with tempfile.TemporaryDirectory(prefix="spanwatch-benchmarks-") as scratch, ExitStack() as cleanup:
        bench = Bench(
            options.data, options.set, options.runs, options.cache, options.figures, Path(scratch), cleanup
        )
        for name in options.sections:
            for section in GROUPS.get(name) or [SECTIONS[name]]:
                began = time.monotonic()
                print(f"\n## {section.__name__.replace('_', '-')}", flush=True)
                section(bench)
                print(f"\nThis took {time.monotonic() - began:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
