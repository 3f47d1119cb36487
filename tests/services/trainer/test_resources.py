"""Knowledge, lists and rules in Redis: stored once, and kept through restarts, rebuilds and losses."""

import pytest

from spanwatch.errors import SpanwatchError
from spanwatch_services.model_store.state_store import Progress
from tests.library.knowledge.made_up import write_model_folder
from tests.services.examples import orders
from tests.services.trainer.offline import Offline

RECORDS = orders(20)


@pytest.fixture
def site(fake_redis):
    return Offline()


@pytest.fixture
def cities(tmp_path):
    (tmp_path / "cities.csv").write_text("Zzyzx,ZZX\n")
    return tmp_path / "cities.csv"


def served(site, text):
    snapshot = site.snapshots.load(site.snapshots.catalog().wanted())
    return [(span.label, span.value) for span in snapshot.label(text) if span.label in ("town", "tag")]


def copies(redis, content):
    hashes = [b"".join(value.values()) for value in redis.data.values() if isinstance(value, dict)]
    return sum(each.count(content) for each in hashes)


def ask_for_rebuild(site):
    site.state.overwrite(None, Progress(), like=site.state.refresh())


def test_a_list_is_served_before_any_example(site, cities):
    site.start(list_=[f"town={cities}"], rule=["tag=#[a-z]+"])
    assert served(site, "ZZX #hi") == [("town", "Zzyzx"), ("tag", None)]


def test_redis_holds_each_once_and_supplies_a_trainer_that_lacks_the_settings(
    site, fake_redis, cities, tmp_path
):
    site.start(knowledge=str(write_model_folder(tmp_path / "shop")), list_=[f"town={cities}"])
    site.send(RECORDS[:10]).send(RECORDS[10:])
    resources = site.model.resources()
    assert [copies(fake_redis, resource) for resource in resources.values()] == [1, 1]
    cities.unlink()
    ask_for_rebuild(site)
    assert site.start().model.resources() == resources
    assert site.model.records == len(RECORDS)


def test_a_running_trainer_writes_back_what_redis_has_lost(site, fake_redis, cities):
    site.start(list_=[f"town={cities}"]).send(RECORDS)
    fake_redis.data.clear()
    site.resume()
    assert copies(fake_redis, b"ZZX") == 1
    assert served(site, "ZZX") == [("town", "Zzyzx")]


def test_after_a_total_loss_a_model_is_not_relearned_without_its_list(site, fake_redis, cities):
    site.start(list_=[f"town={cities}"]).send(RECORDS)
    fake_redis.data.clear()
    with pytest.raises(SpanwatchError, match="lost the model's lists"):
        site.start()
    assert served(site.start(list_=[f"town={cities}"]), "ZZX") == [("town", "Zzyzx")]


def test_new_rules_apply_at_a_restart_and_the_old_ones_are_deleted(site, fake_redis):
    site.start(rule=["tag=#[a-z]+"], keep_snapshots=3).send(RECORDS[:10])
    assert served(site.start(rule=["tag=@[a-z]+"]), "#a @b") == [("tag", None)]
    assert served(site.start(rule=["none"]), "#a @b") == []
    assert site.model.records == 10
    kept = {digest for entry in site.snapshots.catalog().entries for digest in entry.resources}
    assert {key.rpartition(":")[2] for key in fake_redis.data if ":resource:" in key} == kept


def test_a_changed_list_needs_a_rebuild(site, cities):
    site.start(list_=[f"town={cities}"]).send(RECORDS)
    cities.write_text("Quux,QX1\n")
    with pytest.raises(SpanwatchError, match=r"not trained with the lists.*model rebuild"):
        site.start(list_=[f"town={cities}"])
    with pytest.raises(SpanwatchError, match="not trained with the knowledge"):
        site.start(knowledge="en")
    ask_for_rebuild(site)
    assert served(site.start(list_=[f"town={cities}"]), "ZZX QX1") == [("town", "Quux")]
