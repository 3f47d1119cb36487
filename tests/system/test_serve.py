"""`spanwatch serve` on a deployment: the live model, and the pages over Kafka."""

import json
import time

import pytest
from playwright.sync_api import expect

from spanwatch import LogParser
from spanwatch_services.demo.support import COMPLAINTS, support_messages
from spanwatch_services.local.redis_server import RedisServer
from spanwatch_services.model_store.template_store import TemplateStore
from tests.http_server import Server
from tests.services.examples import orders, trained, unlabeled
from tests.system.deployment import uses
from tests.teaching_page import TeachingPage


def test_it_starts_without_redis_and_then_follows_the_model(site, tmp_path, orders_model):
    record, redis = unlabeled(orders(1, seed=5))[0], RedisServer(tmp_path / "redis")
    site.env["SPANWATCH_REDIS"] = redis.url
    with Server(tmp_path, "serve", env=site.env) as server:
        assert server.request("/readyz").status == 503
        for path in ("/v1/label", "/v1/mask"):
            assert server.request(path, record).json["reason"] == "no_model"
        for path in ("/v1/mask?model=false", "/v1/logs"):
            assert server.request(path, record).status == 200
        with redis:
            site.run("model", "import", orders_model)
            site.start("trainer")
            server.wait_until(lambda: server.request("/readyz").status == 200, "a model")
            first = server.request("/v1/label", record).json
            assert first["snapshot"] == trained(orders(200)).snapshot().id
            site.topics.send("training", orders(5, seed=9))
            server.wait_until(lambda: server.request("/v1/label", record).json != first, "a new snapshot")
        assert server.request("/v1/label", record).json["spans"]


def test_replicas_share_log_templates_and_need_no_model(site, tmp_path):
    with Server(tmp_path, "serve", "--logs", env=site.env) as server:
        assert server.request("/readyz").status == 200
        lines = [{"text": f"session opened for user {name} by cron"} for name in ("ann", "bob", "cy", "dee")]
        learned = server.request("/v1/logs", lines).json[-1]
        assert "<*>" in learned["template"]
        again = server.restart().request("/v1/logs", {"text": "session opened for user eve by cron"}).json
        assert again["template_id"] == learned["template_id"]

        classifier = LogParser(shared=TemplateStore(site.storage))
        *_, last = classifier.parse([f"mail for {name} was queued" for name in ("ann", "bob", "cy")])
        followed = server.request("/v1/logs", {"text": "mail for eve was queued"}).json
        assert followed["template_id"] == last["template_id"]


@pytest.mark.slow
def test_a_doubtful_record_goes_through_the_review_page_to_the_model(site, tmp_path, open_site):
    text = "the parcel for Zanzibar is at the depot"
    site.start("trainer")
    classifier = site.start("classifier", "--review-below", 1)
    uses(classifier, site.teach(orders(50)))
    masked = {"text": "to <city>", "spans": [{"start": 3, "end": 9, "label": "city", "text": "<city>"}]}
    site.topics.send("review", [b"not JSON", masked, {"id": "mine", "text": text, "spans": []}])
    site.label(unlabeled(orders(10, seed=4)))

    with Server(tmp_path, "serve", env=site.env) as server:

        def labels():
            return [span["label"] for span in server.request("/v1/label", {"text": text}).json["spans"]]

        page = TeachingPage(open_site(f"{server.url}/review"))
        waiting = len(site.topics.messages("review")) - 2
        assert waiting > 1
        expect(page.page.locator("#left")).to_have_text(str(waiting))
        page.search("zanzibar")
        page.press("Home", "Shift+End", *["Delete"] * 2)
        page.word("Zanzibar").click()
        page.name_label("island")
        page.press("Enter")
        expect(page.status).to_contain_text(f"Saved to {site.topics['training']}")
        server.wait_until(lambda: "island" in labels(), "the model to learn it")

        server.restart()
        page.reload()
        expect(page.page.locator("#left")).to_have_text(str(waiting - 1))
        expect(page.page.locator("#curve circle")).to_be_attached(timeout=60_000)
        page.press("u")
        taught, retraction = site.topics.records("training")[50:]
        assert (taught["id"], retraction) == ("mine", taught | {"retract": True})
        server.wait_until(lambda: "island" not in labels(), "the model to forget it")
    assert site.topics.reasons() == []


@pytest.mark.slow
def test_the_stories_page_shows_alerts_as_text_and_mutes(site, tmp_path, open_site, run):
    complaint, start = COMPLAINTS[0], int(time.time()) // 300 * 300 - 24 * 300
    documents = "".join(
        json.dumps(message | {"text": f"{message['text']} <img src=x onerror=alert(1)>"}) + "\n"
        for frame in range(24)
        for message in support_messages(
            start + 300 * frame, 300, 300, complaint=complaint if frame > 20 else None
        )
    )
    site.topics.create("events")
    with Server(tmp_path, "serve", env=site.env) as server:
        page = open_site(f"{server.url}/stories", viewport={"width": 375, "height": 700})
        expect(page.get_by_text("No stories")).to_be_visible(timeout=60_000)
        site.topics.send(
            "events", run("events", "-", "--frame", "5m", input=documents).stdout.encode().splitlines()
        )
        story = page.locator("article", has=page.get_by_role("heading", name=complaint.phrase))
        expect(story).to_contain_text("Ongoing", timeout=60_000)
        assert story.locator("rect").count() == 3
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 375

        story.get_by_role("button", name="Mute").click()
        page.locator("dialog").get_by_role("button", name="Mute").click()
        expect(page.locator("#mutes")).to_contain_text(complaint.phrase, timeout=60_000)
        assert complaint.phrase in site.run("mute").stdout
        page.get_by_role("button", name="Unmute").click()
        expect(page.locator("#muted")).to_be_hidden(timeout=60_000)
        assert complaint.phrase not in site.run("mute").stdout
