"""Knowledge, lists and rules, from the trainer's flags to a classifier that has none of them."""

from tests.library.knowledge.made_up import FRUITS, shopping, write_model_folder
from tests.system.deployment import uses


def test_a_classifier_gets_them_from_redis(site, tmp_path):
    (tmp_path / "cities.csv").write_text("Dallas,DFW\n")
    flags = ["--knowledge", write_model_folder(tmp_path / "shop"), "--list", f"city={tmp_path}/cities.csv"]
    site.start("trainer", *flags, "--rule", "order=#[0-9]+", "--snapshot-interval", 0)
    classifier = site.start("classifier")
    uses(classifier, site.published(0))
    (record,) = site.label([{"id": 1, "text": "#12 DFW"}])
    assert [(span["label"], span.get("value")) for span in record["spans"]] == [
        ("order", None),
        ("city", "Dallas"),
    ]

    examples = [
        {"text": text, "spans": [{"start": a, "end": b, "label": label} for a, b, label in spans]}
        for text, spans in shopping(50)
    ]
    uses(classifier, site.teach(examples))
    (record,) = site.label([{"id": 2, "text": FRUITS[-1]}])
    assert [span["label"] for span in record["spans"]] == ["fruit"]
    keys = site.storage.client.keys(site.storage.key("resource:*"))
    assert [site.storage.client.ttl(key) for key in keys] == [-1, -1, -1]
