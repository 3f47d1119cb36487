import json

import pytest

HOSTILE = '</p><script>alert(1)</script><img src="x.png" onerror="alert(2)"> {{ 7 * 7 }} to Oslo'
LABEL = '"><b id="out">}</style>'


def test_the_label_page_shows_nested_spans_and_filters_by_label(run, orders, open_page, tmp_path):
    done = run("label", "model", "test.jsonl", "--confidence", "--html", tmp_path / "p.html", cwd=orders)
    labeled = [json.loads(line) for line in done.stdout.splitlines()]
    page = open_page(tmp_path / "p.html")
    assert page.locator("#records .text").all_text_contents() == [row["text"] for row in labeled]
    spans = [span["text"] for row in labeled for span in row["spans"]]
    assert page.locator("#records mark").all_text_contents() == spans
    assert page.locator('mark[data-name^="address"] > mark[data-name^="city"]').count() > 0
    page.locator(".filter").get_by_text("coupon", exact=True).click()
    with_coupon = sum(any(span["label"] == "coupon" for span in row["spans"]) for row in labeled)
    assert 0 < page.locator("#records .record:visible").count() == with_coupon < len(labeled)


def test_the_evaluation_page_puts_errors_beside_the_truth(run, orders, open_page, tmp_path):
    swapped = (orders / "test.jsonl").read_text().replace('"label": "zip"', '"label": "postcode"')
    done = run("evaluate", orders / "model", "-", "--html", tmp_path / "p.html", input=swapped)
    summary = json.loads(done.stdout)
    page = open_page(tmp_path / "p.html")
    assert page.inner_text("#f1") == f"{100 * summary['f1']:.1f}"
    assert page.locator("#confusions tbody tr").first.inner_text().split()[:2] == ["postcode", "zip"]
    assert page.locator("#errors .record").count() == summary["records"] - summary["perfect_records"]
    assert page.locator('mark.missed[data-name="postcode"]').count() == swapped.count('"postcode"')
    assert page.locator('mark.wrong[data-name="zip"]').count() >= summary["confusions"][0]["spans"]
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_markup_in_texts_labels_and_file_names_stays_text(run, open_page, tmp_path):
    span = {"start": len(HOSTILE) - 4, "end": len(HOSTILE), "label": LABEL}
    (tmp_path / "a.jsonl").write_text(20 * (json.dumps({"text": HOSTILE, "spans": [span]}) + "\n"))
    (tmp_path / "<i>.jsonl").write_text(json.dumps({"text": HOSTILE, "spans": []}))
    run("train", "a.jsonl", "--out", "model", cwd=tmp_path)
    for command in ("label", "evaluate"):
        run(command, "model", "<i>.jsonl", "--html", "p.html", cwd=tmp_path)
        page = open_page(tmp_path / "p.html")
        assert page.locator(".record .text").last.text_content() == HOSTILE
        assert page.get_attribute("mark", "data-name") == LABEL
        assert "<i>.jsonl" in page.inner_text("header")
        assert page.locator("script, img, #out").count() == 0


@pytest.mark.parametrize("command", ["label", "evaluate"])
def test_a_page_stays_small_on_many_and_on_long_records(run, orders, tmp_path, command):
    texts = [json.loads(line)["text"] for line in (orders / "test.jsonl").read_text().splitlines()]
    records = [{"text": text, "spans": []} for text in [" ".join(texts * 5)] * 3 + texts * 100]
    run(
        command,
        orders / "model",
        "-",
        "--html",
        tmp_path / "p.html",
        input="\n".join(map(json.dumps, records)),
    )
    assert 10_000 < (tmp_path / "p.html").stat().st_size < 1_000_000
