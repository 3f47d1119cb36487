import unicodedata

import numpy as np
import pytest
import regex
import xxhash
from hypothesis import given
from hypothesis import strategies as st

from spanwatch.errors import BadRecord
from spanwatch.text.tokens import _INVISIBLE, _fold, _folded, tokenize

PIECES = [
    "a",
    "Bc",
    "7",
    "42",
    " ",
    "\t",
    "-",
    "_",
    "e\u0301",
    "é",
    "中",
    "の",
    "👩‍👩‍👧",
    "🇳🇴",
    "👍🏽",
    "한",
    "\0",
    "ß",
]


def pieces(string, unit="words"):
    tokens = tokenize([string], unit)
    return [string[a:b] for a, b in zip(tokens.start, tokens.end, strict=True)]


def token_text(tokens, index):
    """One token as it was written."""
    at, string = int(tokens.at[index]), np.searchsorted(tokens.first, index, "right") - 1
    stop = at + int(tokens.end[index] - tokens.start[index])
    if tokens.symbolic[string]:
        stop = (
            int(tokens.at[index + 1] if index + 1 < tokens.first[string + 1] else tokens.base[string + 1]) - 1
        )
    return "".join(map(chr, tokens.codes[at:stop].tolist()))


def plain_words(text):
    words, last = [], None
    for character in regex.findall(r"\X", text):
        kinds = {"letter": r"(?![中の])\p{L}", "digit": r"\d", "blank": r"[\s\0]"}
        kind = next((name for name, pattern in kinds.items() if regex.match(pattern, character)), None)
        if kind in ("letter", "digit") and kind == last:
            words[-1] += character
        elif kind != "blank":
            words.append(character)
        last = kind
    return words


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_tokens_match_a_plain_tokenizer(text):
    assert pieces(text) == plain_words(text)
    assert pieces(text, "chars") == regex.findall(r"\X", text)


@given(st.lists(st.text() | st.lists(st.text())))
def test_a_batch_equals_its_strings_one_by_one(strings):
    batch = tokenize(strings)
    for i, string in enumerate(strings):
        alone, own = tokenize([string]), range(batch.first[i], batch.first[i + 1])
        for field in ("start", "end", "word", "attributes"):
            assert getattr(batch, field)[own].tolist() == getattr(alone, field).tolist()
        assert [token_text(batch, t) for t in own] == (pieces(string) if isinstance(string, str) else string)


def test_scripts():
    assert pieces("blk_-42a, नमस्ते น้ำดี") == ["blk", "_", "-", "42", "a", ",", "नमस्ते", "น้ำ", "ดี"]


def test_words_ignore_case_and_composition_but_symbols_do_not():
    assert len(set(tokenize(["Straße STRASSE"]).word)) == 1
    assert len(set(tokenize(["Café CAFE\u0301"]).word)) == 1
    assert len(set(tokenize([["a", "A", "", "a a"]]).word)) == 4


def test_a_symbol_with_a_lone_surrogate_is_refused():
    with pytest.raises(BadRecord, match="surrogate"):
        tokenize([["a\udfffb"]])


def test_characters_fold_together_as_they_do_one_by_one():
    characters = "".join(map(chr, range(0x30000)))
    tokenize([characters], attributes=False)
    assert (_folded[: len(characters)] & ~_INVISIBLE).tolist() == list(map(_fold, characters))


def described(text, **options):
    tokens = tokenize([text], **options)
    return tokens.word.tolist(), tokens.attributes.tolist()


@given(st.text("aeEiZ éÉňŽệåÅ한글がぱйΆά-.7"), st.sampled_from(["words", "chars"]))
def test_composed_and_decomposed_text_have_the_same_tokens(text, unit):
    assert described(unicodedata.normalize("NFD", text), unit=unit) == described(text, unit=unit)


@pytest.mark.parametrize(
    "invisible", ["\xad", "\u200b", "\u200c", "\u200d", "\u2060", "\ufeff", "\u200e\xad"]
)
def test_an_invisible_character_does_not_change_a_word(invisible):
    text = f"in Ber{invisible}gen 20{invisible}24"
    assert described(text) == described("in Bergen 2024")
    assert pieces(text) == text.split(" ")


@pytest.mark.parametrize("text", ["İstanbul istanbul I\u0307STANBUL", "ılık ILIK", "οδός ΟΔΟΣ Οδός", "ǆ ǅ Ǆ"])
def test_a_word_matches_in_every_letter_case(text):
    assert len(set(tokenize([text]).word)) == 1


def test_color_codes_are_not_words_but_stay_in_the_text():
    text = "by \x1b[1mana\x1b[0m now"
    assert pieces(text) == ["by", "ana", "now"]
    assert "".join(map(chr, tokenize([text]).codes)) == text


def test_letters_newer_than_python_s_tables_make_one_word():
    assert len(pieces("\U0001e4d0\U0001e4d1\U0001e4d2")) == 1


def test_version_1_never_changes():
    text = "Ber\xadgen Plzeň Plzen\u030c İı οδός \x1b[1ma &amp; 👍🏽 中 한 x\u200dy Straße 42"
    digests = [
        xxhash.xxh3_64_hexdigest(repr(described(text, unit=unit, version=1)).encode())
        for unit in ("words", "chars")
    ]
    assert digests == ["09a5dc4adabc3b51", "df59872c80ebd0d8"]
