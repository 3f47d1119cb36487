"""Does seeded faults to the services on three brokers, and checks that nothing is lost or counted twice.

python -m dev.faults --faults 300 --seed 1
python -m dev.faults kill_after_confirm --sabotage transaction    # must fail
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

from dev.faults.audit import Audit
from dev.faults.kinds import KINDS
from dev.faults.run import open_harness, plan, run

AUDIT_EVERY = 75  # Faults. A long run then stops soon after it has gone wrong.

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("kinds", nargs="*", help=f"these faults, in this order, from: {', '.join(KINDS)}")
parser.add_argument("--faults", type=int, default=len(KINDS), help="how many to draw, if none is named")
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--sabotage", action="append", default=[], choices=["offset-check", "transaction"])
arguments = parser.parse_args()
if unknown := set(arguments.kinds) - KINDS.keys():
    parser.error(f"there is no fault {min(unknown)}")

kinds = arguments.kinds or plan(arguments.faults, arguments.seed)
directory = Path(tempfile.mkdtemp(prefix="spanwatch-faults-"))
print(f"Logs and data are in {directory}, which is removed if all goes well.")
with open_harness(directory, arguments.seed, sabotage=arguments.sabotage) as harness:
    audit = Audit(harness)
    for start in range(0, len(kinds), AUDIT_EVERY):
        report = run(harness, kinds[start : start + AUDIT_EVERY], audit)
        done = kinds[: start + AUDIT_EVERY]
        totals = ", ".join(f"{count:,} {what}" for what, count in report.totals.items())
        if report.problems:
            print(f"The audit of faults {start + 1} to {len(done)} failed; {totals}.")
            break
        print(f"{len(done)} faults of {len(set(done))} kinds; {totals}.", flush=True)
    print(f"The longest wait for workers to catch up was {harness.longest_wait:.0f} s.")
    print(*report.problems or ["Nothing was lost, repeated or changed."], sep="\n", flush=True)
if report.problems:
    sys.exit(1)
shutil.rmtree(directory)
