"""Short runs of the fault harness. `python -m dev.faults` does every kind, for as long as you like."""

import pytest

from dev.faults.kinds import COMMIT_STEPS, KINDS
from dev.faults.run import plan, run

# Each of the first five strikes all three services.
KILLS = [
    f"kill_after_{step}" for step in (*COMMIT_STEPS, "append", "stage_log", "adopt_log", "stage_snapshot")
]
OTHERS = [
    "freeze_after_confirm",
    "fail_after_commit",
    "redis_rolled_back",
    "broker_down",
    "topic_recreated",
]


@pytest.mark.timeout(900)
def test_a_kill_between_any_two_commit_steps_and_other_faults_change_nothing(tmp_path):
    report = run(tmp_path, KILLS + OTHERS)
    assert report.problems == []
    assert min(report.totals.values()) >= 10


@pytest.fixture(scope="module")
def sabotaged(tmp_path_factory):
    """With some timings one rollback leaves no damage, even without the offset check, so there are three."""
    kinds, parts = ["fail_after_confirm", *["redis_rolled_back"] * 3], ["offset-check", "transaction"]
    return run(tmp_path_factory.mktemp("sabotage"), kinds, sabotage=parts).problems


def test_the_harness_fails_without_the_offset_check(sabotaged):
    assert any(problem.startswith("counts:") and "damaged" in problem for problem in sabotaged), sabotaged


def test_the_harness_fails_without_the_transaction(sabotaged):
    assert any(problem.startswith("outputs:") and "repeated" in problem for problem in sabotaged), sabotaged


def test_a_plan_is_seeded_and_a_long_one_has_every_kind():
    assert plan(200, seed=1) == plan(200, seed=1) != plan(200, seed=2)
    assert set(plan(len(KINDS), seed=3)) == KINDS.keys()
