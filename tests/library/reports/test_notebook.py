import re

from spanwatch import Span, TrainingRecord, show


def test_text_and_labels_stay_text():
    shown = show("<b>12 Oak</b>\x1b", [Span(3, 9, "<i>", confidence=0.5), Span(3, 5, "number")])
    html = shown._repr_html_()
    assert re.findall("<(/?\\w+)", html) == [
        "div",
        *["span"] * 3,
        *["/span"] * 2,
        "span",
        *["/span"] * 2,
        "/div",
    ]
    assert re.sub("<[^>]*>", "", html).startswith("&lt;b&gt;12number Oak&lt;i&gt; 50%&lt;/b&gt;")
    assert repr(shown) == "<b>[[12](number) Oak](<i>)</b>\\x1b"


def test_many_records_are_cut_short():
    spans = [[Span(0, 1, "x")], [], []]
    assert repr(show(["a", "b", "c"], spans, limit=2)) == "[a](x)\nb\n… and 1 more"
    assert repr(show([TrainingRecord(["a", "b"], spans[0])])) == "[a](x) b"
