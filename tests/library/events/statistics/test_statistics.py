"""P-values against slow, obvious versions; words and how they are quoted."""

import itertools
import math

import numpy as np
import pytest
from scipy.special import betainc

from spanwatch.events.alerts import p_value
from spanwatch.events.reporting.quoting import quote
from spanwatch.events.statistics.p_values import log_p_value
from spanwatch.text.tokens import tokenize
from spanwatch.text.words import split


def log_p(count, past, ratio, dispersion=0.0, cutoff=0.0):
    return log_p_value(float(count), float(past), float(ratio), dispersion, cutoff)


def test_a_p_value_is_the_incomplete_beta_function():
    for count, past, ratio in itertools.product([1, 3, 7.5, 60, 5000], [0, 2.5, 400, 1e5], [0.002, 0.05, 3]):
        wanted = betainc(count, past + 0.5, ratio / (1 + ratio))
        if wanted > 1e-300:
            assert log_p(count, past, ratio) == pytest.approx(math.log(wanted), rel=1e-6, abs=1e-6)


def test_a_cutoff_changes_only_what_is_over_it():
    for case in itertools.product([3, 7.5, 60], [0, 2.5, 400], [0.002, 0.05, 3], [0.0, 0.1]):
        for cutoff in (-3.0, -10.0, -40.0, log_p(*case) - 0.01, log_p(*case)):
            exact, quick = log_p(*case), log_p(*case, cutoff)
            assert quick == exact if exact <= cutoff else quick > cutoff


def test_no_count_is_taken_for_less_surprising_than_it_is():
    rng = np.random.default_rng(0)
    for past, ratio, excess in 10 ** rng.uniform((-2, -4, -1), (7, 2, 1.5), (20_000, 3)):
        mean = (past + 0.5) * ratio
        case = max(mean + excess * math.sqrt(mean), 1), past, ratio, rng.choice([0, 0.001, 0.1])
        assert log_p(*case, log_p(*case)) == log_p(*case)


def test_p_values_keep_their_order_where_p_underflows():
    assert -math.inf < log_p(9000, 1, 0.02) < log_p(8000, 1, 0.02) < -30_000


def test_dispersion_excuses_a_common_phrase_but_not_a_new_one():
    assert log_p(200, 5000, 0.02) < -35 < -6 < log_p(200, 5000, 0.02, 0.1)
    assert log_p(8, 0, 0.02, 0.1) == pytest.approx(log_p(8, 0, 0.02), rel=0.02)


def test_a_reported_p_value_has_three_digits():
    for value in [2.0, 0.0, -1e-9, math.log(0.001), -691.0, -1e6, *np.linspace(-700, 0, 999).tolist()]:
        assert p_value(value) == max(float(f"{math.exp(min(value, 0)):.3g}"), 1e-300)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("App is DOWN!!! https://t.co/x1?a=b&c www.x.org/y ok", ["App", "is", "DOWN", "ok"]),
        ("B737 costs 1,200.50 at 10:30, 3.", ["B737", "costs", "1,200.50", "at", "10:30", "3"]),
        ("地震http://t.cn/A1了 iPhone14发布", ["地", "震", "了", "iPhone14", "发", "布"]),
        ("U.S. user_id done.Next a-b", ["U.S", "user_id", "done", "Next", "a", "b"]),
        ("😡 ... ", []),
    ],
)
def test_words_leave_out_punctuation_and_links(text, words):
    found = split([text])
    assert [text[a:b] for a, b in zip(found.start[:-1], found.end[:-1], strict=True)] == words


def test_a_possessive_is_its_noun_and_a_contraction_is_its_own_word():
    possessive, noun, straight, curly, verb = split(["Peru's Peru can't can’t can"]).of(0)
    assert possessive == noun != straight == curly != verb


def test_a_large_batch_is_split_as_its_texts_are_one_by_one():
    texts = [f"text {n} " * 3000 for n in range(30)]
    words = split(texts)
    assert [words.of(n).tolist() for n in range(30)] == [split([text]).of(0).tolist() for text in texts]


@pytest.mark.parametrize(
    ("marked", "quoted"),
    [
        ("the #|oscars| tonight", "#oscars"),
        ("vu l'|avion\n sur http://a.b/c 5|% de", "l'avion sur 5%"),
        ("|barrels per day (bpd|) now", "barrels per day (bpd)"),
        ('he said "|no way" today|', '"no way" today'),
        ("near |Lac|-Mégantic now", "Lac-Mégantic"),
        ("|error (code| 7) again", "error code"),
    ],
)
def test_phrases_are_quoted_whole_and_balanced(marked, quoted):
    before, inside, after = marked.split("|")
    assert quote(before + inside + after, len(before), len(before + inside)) == quoted


def test_tokens_without_attributes_are_the_same_tokens():
    texts = ["App's DOWN 10:30 😡👩‍👩‍👧 🇫🇷", "", "地震 e\u0301 ß ©"]
    bare, full = tokenize(texts, attributes=False), tokenize(texts)
    for name in ("first", "start", "end", "word", "category"):
        assert getattr(bare, name).tolist() == getattr(full, name).tolist()
