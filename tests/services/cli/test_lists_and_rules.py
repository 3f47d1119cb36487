import json

from tests.library.knowledge.made_up import FRUITS, shopping, write_model_folder


def spans(done):
    return [(span["label"], span.get("value")) for span in json.loads(done.stdout)["spans"]]


def test_lists_and_rules_need_no_examples_and_travel_in_the_model(run, tmp_path):
    (tmp_path / "a.csv").write_text("Dallas,DFW\n")
    (tmp_path / "b.txt").write_text("Oslo\n")
    flags = ["--list", "city=a.csv", "--list", "city=b.txt", "--rule", "pair=k=[0-9]", "--rule", "n=#[0-9]"]
    summary = json.loads(run("train", *flags, "--out", "model", cwd=tmp_path).stdout)
    assert (summary["lists"], summary["rules"]) == ({"city": 2}, ["pair=k=[0-9]", "n=#[0-9]"])
    (tmp_path / "a.csv").unlink()
    labeled = run("label", "model", "-", input='{"text": "DFW Oslo k=1 #2"}\n', cwd=tmp_path)
    assert spans(labeled) == [("city", "Dallas"), ("city", "Oslo"), ("pair", None), ("n", None)]
    masked = run("mask", "-", "--model", "model", input=labeled.stdout, cwd=tmp_path).stdout
    assert "Dallas" not in masked
    assert "DFW" not in masked


def test_knowledge_from_a_folder(run, tmp_path):
    write_model_folder(tmp_path / "shop")
    records = [
        {"text": text, "spans": [{"start": a, "end": b, "label": label} for a, b, label in own]}
        for text, own in shopping(50)
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("train", "a.jsonl", "--knowledge", "shop", "--out", "model", cwd=tmp_path)
    labeled = run("label", "model", "-", input=json.dumps({"text": FRUITS[-1]}) + "\n", cwd=tmp_path)
    assert spans(labeled) == [("fruit", None)]


def test_a_flag_without_its_label_is_refused(run, tmp_path):
    refused = run("train", "--list", "cities.txt", "--out", "model", check=False, cwd=tmp_path)
    assert "give LABEL=FILE" in refused.stderr
