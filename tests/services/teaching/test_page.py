"""The teaching page in Chromium."""

import json
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import pytest
from playwright.sync_api import expect

from tests.http_server import TOKEN, Server
from tests.teaching_page import TeachingPage

pytestmark = pytest.mark.slow

HOSTILE = '<img src=x onerror="alert(1)"><script>alert(2)</script> &amp; <b>stays text</b>'
TEXTS = {
    "oslo": "ship to 12 Oak St in Oslo today",
    "bergen": "ship to 7 Elm St in Bergen today",
    "emoji": "👩‍👩‍👧 🇳🇴 ca\u0301fe\r\n\r\n𝒜 visit Lisbon\r\nsoon",
    "arabic": "أرسل إلى القاهرة اليوم",
    "hostile": HOSTILE,
}


def teach(folder, **options):
    raw = folder / "raw.jsonl"
    raw.write_text("".join(json.dumps({"id": id, "text": text}) + "\n" for id, text in TEXTS.items()))
    server = Server(folder, "teach", raw, "--out", folder / "examples.jsonl", **options)
    server.out = folder / "examples.jsonl"
    return server


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with teach(tmp_path_factory.mktemp("teach")) as server:
        yield server


@pytest.fixture
def server(running):
    running.out.write_text("")
    running.teaching("next", skipped_too=True)  # Of the records that earlier tests saw, all but one return.
    return running


@pytest.fixture
def tab(open_site, server):
    return lambda **options: TeachingPage(open_site(server.url, **options))


def saved(server):
    """Each example's spans, cut out by their offsets."""
    examples = map(json.loads, server.out.read_bytes().splitlines())
    return {
        each["id"]: [(each["text"][span["start"] : span["end"]], span["label"]) for span in each["spans"]]
        for each in examples
    }


def test_the_keyboard_alone_teaches_nested_spans_and_the_next_guess_has_learned(server, tab):
    page = tab()
    page.search("oak")
    page.press(*["ArrowRight"] * 3, "Shift+ArrowRight", "Shift+ArrowRight")
    page.name_label("address")
    page.press("ArrowLeft", "ArrowRight")
    page.name_label("number")
    page.press("End", "ArrowLeft", "1")  # Wrong, and so removed again.
    page.press("Delete")
    page.name_label("city")
    page.press("Enter")
    expect(page.status).to_contain_text("Saved to examples.jsonl")
    assert saved(server) == {"oslo": [("12 Oak St", "address"), ("12", "number"), ("Oslo", "city")]}
    page.search("elm")
    assert page.spans() == [("7 Elm St", "address"), ("7", "number"), ("Bergen", "city")]
    page.press("ArrowDown", "ArrowDown", "3", "Enter")
    assert saved(server)["bergen"] == [("7 Elm St", "address"), ("7", "city"), ("Bergen", "city")]


def test_the_mouse_mends_edges_nests_and_removes(server, tab):
    page = tab()
    page.search("oak")
    page.drag("to", "Oak")
    page.name_label("place")
    page.drag("Oslo", "12")
    page.choose("place")
    assert page.spans() == [("12 Oak St in Oslo", "place")]
    page.word("Oslo").click()
    page.choose("place", modifiers=["Shift"])
    page.word("today").click()
    page.choose("place")
    page.page.get_by_label("Remove this place").last.click()
    page.click("Accept")
    assert saved(server) == {"oslo": [("12 Oak St in Oslo", "place"), ("Oslo", "place")]}


def test_a_finger_teaches_on_a_phone(server, tab):
    page = tab(viewport={"width": 375, "height": 700}, has_touch=True, is_mobile=True)
    page.search("oak")
    page.word("12").tap()
    page.word("St").tap()
    page.name_label("a label with a very long name " * 6)
    assert page.page.evaluate("document.documentElement.scrollWidth") == 375
    page.click("Accept")
    assert saved(server)["oslo"][0][0] == "12 Oak St"


def test_offsets_after_emoji_line_ends_and_right_to_left_text(server, tab):
    page = tab()
    page.search("lisbon")
    page.word("Lisbon").click()
    page.name_label("city")
    page.press("Home")
    page.name_label("family")
    page.press("Enter")
    page.search("القاهرة")
    page.press("Home", "Shift+End", *["Delete"] * 4, "Home", "ArrowLeft", "ArrowLeft", "1", "Enter")
    assert saved(server) == {
        "emoji": [("👩‍👩‍👧", "family"), ("Lisbon", "city")],
        "arabic": [("القاهرة", "city")],
    }


def test_texts_and_labels_stay_text(server, tab):
    page = tab()
    page.search("<img")
    expect(page.text).to_have_text(HOSTILE)
    page.word("stays").click()
    page.name_label("<b>__proto__</b>")
    page.press("Enter")
    expect(page.page.locator("#list bdi")).to_have_text(HOSTILE)
    assert page.page.locator("main img, main script, main b").count() == 0
    assert saved(server) == {"hostile": [("stays", "<b>__proto__</b>")]}


def test_undo_goes_back_through_edits_skips_and_accepts_and_a_reload_keeps_all(server, tab):
    page = tab()
    page.search("oak")
    page.word("Oslo").click()
    page.name_label("city")
    page.word("today").click()
    page.press("1", "u")
    page.reload()
    assert page.spans() == [("Oslo", "city")]
    page.press("Enter")
    skipped = page.record_id()
    page.press("s")
    page.reload()
    page.press("Control+z")
    assert (page.record_id(), list(saved(server))) == (skipped, ["oslo"])
    page.press("u")
    assert (page.record_id(), page.spans(), saved(server)) == ("oslo", [("Oslo", "city")], {})
    page.press("Enter")
    assert page.record_id() == skipped


def test_the_end_offers_the_skipped_records(server, tab):
    page = tab()
    page.press(*["s"] * len(TEXTS))
    page.click("Go through the 5 skipped")
    page.press(*["Enter"] * len(TEXTS))
    expect(page.page.locator("#done")).to_contain_text("spanwatch train examples.jsonl")
    assert saved(server).keys() == TEXTS.keys()


def test_the_curve_is_drawn_from_the_file(server, tab):
    city = {"text": TEXTS["oslo"], "spans": [{"start": 21, "end": 25, "label": "city"}]}
    examples = [city | {"text": city["text"] + "!" * n, "random": n > 0} for n in range(3)]
    server.out.write_text("".join(json.dumps(example) + "\n" for example in examples))
    page = tab().page
    _, f1 = server.teaching("curve")[-1]
    assert f1 > 0
    expect(page.locator("#f1")).to_have_text(f"{100 * f1:.0f}", timeout=60_000)
    expect(page.locator("#curve")).to_contain_text("3 examples")


def test_two_tabs_get_different_records_and_neither_replaces_the_other_unawares(server, tab):
    first, second = tab(), tab()
    assert first.record_id() != second.record_id()
    for page, word in ((first, "Oslo"), (second, "Oak")):
        page.search("oak")
        page.word(word).click()
        page.name_label("name")
    first.press("Enter")
    second.press("Enter")
    expect(second.problem).to_contain_text("changed in another tab")
    assert saved(server) == {"oslo": [("Oslo", "name")]}
    second.press("Enter")
    assert saved(server) == {"oslo": [("Oak", "name")]}


def test_another_site_can_neither_read_nor_teach_nor_frame(server, browser, tmp_path):
    key = server.teaching("search", query="oak")["result"][0]["key"]
    (tmp_path / "index.html").write_text(f'<iframe src="{server.url}"></iframe>')
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site, browser.new_page() as page:
        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        send = "([url, body, mode]) => fetch(url, {method: 'POST', body, mode}).then(r => r.text(), () => '')"
        save = json.dumps({"key": key, "spans": [], "previous": None})
        for mode in ("cors", "no-cors"):
            assert page.evaluate(send, [f"{server.url}/api/teaching/next", "{}", mode]) == ""
            page.evaluate(send, [f"{server.url}/api/teaching/save", save, mode])
        assert page.frames[1].locator("#editor").count() == 0
        site.shutdown()
    assert saved(server) == {}


def test_a_token_is_asked_for_and_a_crash_loses_nothing(open_site, tmp_path, run):
    with teach(tmp_path, env={"SPANWATCH_TOKEN": TOKEN}) as server:
        site = open_site(server.url)
        for prompt, token in (("needs its token", "wrong"), ("is wrong", TOKEN)):
            site.get_by_label(prompt).fill(token)
            site.keyboard.press("Enter")
        page = TeachingPage(site)
        for query, word in (("oak", "Oslo"), ("elm", "Elm")):
            page.search(query)
            page.press("Home", "Shift+End", "Delete")
            page.word(word).click()
            page.name_label("name")
            if word == "Elm":
                server.kill()
            page.press("Enter")
        expect(page.problem).to_contain_text("does not answer")
        server.start()
        page.press("Enter")
        assert saved(server) == {"oslo": [("Oslo", "name")], "bergen": [("Elm", "name")]}
        assert server.stop() == 0
        assert "holds 2 examples" in server.log
    assert json.loads(run("train", server.out, "--out", tmp_path / "model").stdout)["labels"] == {"name": 2}
