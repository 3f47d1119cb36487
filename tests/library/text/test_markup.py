import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.text.markup import blank_markup, may_hold_markup


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\x1b[1;31merror\x1b[0m: disk \x1b[Kfull", "error : disk full"),
        ("#033[32minfo#033[39m up", "info up"),
        ("\x1b]8;;http://a.example\x1b\\link\x1b]8;;\x1b\\", "link"),
        ('<div dir="ltr"><P style="a:b>c" hidden>my bag</P><p>&nbsp;</p></div>', "my bag"),
        ("one<br>two<br />three", "one two three"),
        ("<!DOCTYPE html><style>p { a: b }</style><!-- note --><b>Hi</b><o:p></o:p>", "Hi"),
        ("salt &amp; vinegar &#x3c;3", "salt & vinegar < 3"),
    ],
)
def test_markup_is_blanked_and_words_stay_where_they_are(text, words):
    blanked = blank_markup(text)
    assert blanked.split() == words.split()
    assert len(blanked) == len(text)
    assert all(new in (old, " ") or old == "&" for old, new in zip(text, blanked, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        "List<String> a = b <c> d",
        "from Ann <ann@example.com>",
        "usage: drop <table> <b>",
        "<user>bob</user> took <*> ms",
        "if a < b and c > d",
        "GET /?a=1&region;b=2&copy=3",
        "order #0334",
    ],
)
def test_what_only_looks_like_markup_is_kept(text):
    assert blank_markup(text) == text


PIECES = st.sampled_from(["<", ">", "</p>", "<a b=", '"', "\x1b", "[", "0m", "&", "amp;", "#0;", "#033", " "])


@given(st.lists(st.lists(PIECES, max_size=8).map("".join), max_size=3))
def test_blanking_keeps_lengths_and_the_quick_check_of_a_batch_misses_nothing(texts):
    blanked = [blank_markup(text) for text in texts]
    assert blanked == texts or may_hold_markup("\n".join(texts))
    assert list(map(len, blanked)) == list(map(len, texts))


@pytest.mark.timeout(60)
@pytest.mark.parametrize("unclosed", ["<!--", "<style>", '<a b="', "<a b ", "\x1b]", "\x1b[1"])
def test_markup_that_never_closes_takes_linear_time(unclosed):
    text = unclosed * 200_000
    assert blank_markup("</p>" + text) == "    " + text
