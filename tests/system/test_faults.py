"""Short runs of the fault harness. `python -m dev.faults` does every kind, for as long as you like."""

from contextlib import ExitStack

import pytest

from dev.faults.audit import Audit
from dev.faults.kinds import KINDS
from dev.faults.kinds.workers import COMMIT_STEPS
from dev.faults.run import open_harness, plan, run

SHORT_RUN = [
    "dead_letter_replayed",  # First, while the training topic can still be relearned.
    *(f"kill_after_{step}" for step in (*COMMIT_STEPS, "append", "stage_log", "adopt_log", "stage_snapshot")),
    *("kill_after_push_templates", "freeze_after_confirm", "fail_after_commit", "producer_hangs"),
    *("leader_killed", "group_coordinator_killed", "transaction_coordinator_killed", "rolling_restart"),
    *("no_controller", "redis_rolled_back", "redis_fails_over", "pin_lost", "import_lost"),
    *("topic_recreated", "topic_copied", "topic_grown_while_down"),
    *("offsets_expired", "offsets_rolled_back", "offsets_held"),
]


@pytest.fixture(scope="module")
def strike(tmp_path_factory):
    """Does one fault on three brokers. Tests share a harness until one fails, so no failure spreads."""
    with ExitStack() as stack:
        intact = []

        def strike(kind):
            if not intact:
                stack.close()
                harness = stack.enter_context(open_harness(tmp_path_factory.mktemp("faults")))
                intact.append((harness, Audit(harness)))
            harness, audit = intact.pop()
            report = run(harness, [kind], audit)
            if not report.problems:
                intact.append((harness, audit))
            return report

        yield strike


@pytest.mark.timeout(600)
@pytest.mark.parametrize("kind", SHORT_RUN)
def test_a_fault_changes_nothing(strike, kind):
    report = strike(kind)
    assert report.problems == []
    assert min(report.totals[what] for what in ("labeled records", "training records", "documents")) >= 10


@pytest.fixture(scope="module")
def sabotaged(tmp_path_factory):
    """With some timings one rollback leaves no damage, even without the offset check, so there are three."""
    directory = tmp_path_factory.mktemp("sabotage")
    with open_harness(directory, brokers=1, sabotage=["offset-check", "transaction"]) as harness:
        return run(harness, ["fail_after_confirm", *["redis_rolled_back"] * 3]).problems


def test_the_harness_fails_without_the_offset_check(sabotaged):
    assert any(problem.startswith("counts:") and "damaged" in problem for problem in sabotaged), sabotaged


def test_the_harness_fails_without_the_transaction(sabotaged):
    assert any(problem.startswith("outputs:") and "repeated" in problem for problem in sabotaged), sabotaged


def test_a_plan_is_seeded_and_a_long_one_has_every_kind():
    assert plan(200, seed=1) == plan(200, seed=1) != plan(200, seed=2)
    assert set(plan(len(KINDS), seed=3)) == KINDS.keys()
