"""A linear-chain CRF on CRFsuite, with the features and settings that its users commonly give it."""

import hashlib
import json
import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import pycrfsuite

from benchmarks.data.records import LabeledSet, Records
from spanwatch.records import Span, String

BATCH = ("lbfgs", {"c1": 0.1, "c2": 0.01, "max_iterations": 100})
PERCEPTRON = ("ap", {"max_iterations": 1})

_WORDS = r"\w+|[^\w\s]"
_PARTS_OF_WORDS = r"[^\W\d_]+|\d+|\S"
_MOST_LEVELS = 3
_REACH = 5  # Symbols on each side.
_LAST_POSITION = 70


class Scheme(NamedTuple):
    """How a set's spans become tags."""

    token: str | None  # A regular expression. Without one, each symbol is a token.
    levels: int  # One CRF for each level of nesting, counted from the innermost.
    single_span: bool  # Then the tokens after it have a tag of their own, so that the CRF finds just one.


def scheme_for(data: LabeledSet) -> Scheme:
    """The cheapest scheme that can express nearly all of the training spans."""
    token = None
    if data.is_text:
        cut = spans = 0
        for record in data.train[:2_000]:
            _, starts, ends = _tokens(record.string, _WORDS)
            cut += sum(span.start not in starts or span.end not in ends for span in record.spans)
            spans += len(record.spans)
        token = _PARTS_OF_WORDS if cut > 0.02 * spans else _WORDS
    levels = max(len(_levels(record.spans)) for record in data.train)
    return Scheme(token, min(levels, _MOST_LEVELS), all(len(record.spans) == 1 for record in data.train))


class Crf:
    def __init__(self, scheme: Scheme, folder: Path) -> None:
        self.scheme = scheme
        self.training_seconds = json.loads((folder / "seconds.json").read_text())
        self._taggers = [pycrfsuite.Tagger() for _ in range(scheme.levels)]
        for level, tagger in enumerate(self._taggers):
            tagger.open(str(folder / f"{level}.crfsuite"))

    def label(self, string: String) -> list[Span]:
        tokens, starts, ends = _tokens(string, self.scheme.token)
        features = _features(tokens, self.scheme)
        return [span for tagger in self._taggers for span in _spans(tagger.tag(features), starts, ends)]

    def label_batch(self, strings: Sequence[String]) -> list[list[Span]]:
        return list(map(self.label, strings))


def train(records: Records, scheme: Scheme, method: tuple[str, dict], folder: Path) -> Crf:
    _word_facts.cache_clear()
    began = time.process_time()
    algorithm, settings = method
    settings = settings | {"feature.possible_transitions": True}
    trainers = [pycrfsuite.Trainer(algorithm, settings, verbose=False) for _ in range(scheme.levels)]
    for record in records:
        tokens, starts, ends = _tokens(record.string, scheme.token)
        features, levels = _features(tokens, scheme), _levels(record.spans)
        for level, trainer in enumerate(trainers):
            spans = levels[level] if level < len(levels) else []
            trainer.append(features, _tags(spans, starts, ends, scheme))
    folder.mkdir(parents=True, exist_ok=True)
    for level, trainer in enumerate(trainers):
        trainer.train(str(folder / f"{level}.crfsuite"))
    (folder / "seconds.json").write_text(json.dumps(time.process_time() - began))
    return Crf(scheme, folder)


def batch_trained(records: Records, scheme: Scheme, cache: Path) -> Crf:
    """Batch training takes minutes, so its model and its time are kept in `cache`."""
    folder = cache / hashlib.sha256(msgspec.json.encode([records, scheme, BATCH])).hexdigest()[:16]
    return (
        Crf(scheme, folder) if (folder / "seconds.json").exists() else train(records, scheme, BATCH, folder)
    )


def _tokens(string: String, token: str | None) -> tuple[list[str], Sequence[int], Sequence[int]]:
    if token is None or not isinstance(string, str):
        return list(string), range(len(string)), range(1, len(string) + 1)
    matches = list(re.finditer(token, string))
    return [m.group() for m in matches], [m.start() for m in matches], [m.end() for m in matches]


def _levels(spans: list[Span]) -> list[list[Span]]:
    """The innermost spans, then those just above them, and so on."""
    levels: list[list[Span]] = []
    for span in sorted(spans, key=lambda span: span.end - span.start):
        level = len(levels)
        while level and not any(span.start <= s.start and s.end <= span.end for s in levels[level - 1]):
            level -= 1
        if level == len(levels):
            levels.append([])
        levels[level].append(span)
    return levels


def _tags(spans: list[Span], starts: Sequence[int], ends: Sequence[int], scheme: Scheme) -> list[str]:
    tags = ["O"] * len(starts)
    for span in spans:
        first, stop = bisect_right(ends, span.start), bisect_left(starts, span.end)
        for at in range(first, stop):
            tags[at] = ("B-" if at == first else "I-") + span.label
        if scheme.single_span:
            tags[stop:] = ["O-after"] * (len(tags) - stop)
    return tags


def _spans(tags: list[str], starts: Sequence[int], ends: Sequence[int]) -> list[Span]:
    spans: list[Span] = []
    inside = None
    for tag, start, end in zip(tags, starts, ends, strict=True):
        if tag[0] == "O":
            inside = None
        elif tag[0] == "I" and tag[2:] == inside:
            spans[-1].end = end
        else:
            inside = tag[2:]
            spans.append(Span(start, end, inside))
    return spans


def _features(tokens: list[str], scheme: Scheme) -> list[list[str]]:
    return _word_features(tokens) if scheme.token else _symbol_features(tokens)


def _word_features(words: list[str]) -> list[list[str]]:
    """Everything about the word and its two neighbors, and the words two away."""
    facts = list(map(_word_facts, words))
    two_back = [[], [], *(f.two_back for f in facts)]
    back = [["BOS"], *(f.back for f in facts)]
    ahead = [*(f.ahead for f in facts[1:]), ["EOS"]]
    two_ahead = [*(f.two_ahead for f in facts[2:]), [], []]
    return [f.own + back[i] + ahead[i] + two_back[i] + two_ahead[i] for i, f in enumerate(facts)]


class _Facts(NamedTuple):
    """A word's features, in each place that it can have in the window."""

    own: list[str]
    back: list[str]
    ahead: list[str]
    two_back: list[str]
    two_ahead: list[str]


@lru_cache(maxsize=200_000)
def _word_facts(word: str) -> _Facts:
    lower = word.lower()
    classes = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    facts = ["w=" + word, "l=" + lower, "sh=" + re.sub(r"(.)\1\1+", r"\1\1", "".join(classes))]
    for size in (1, 2, 3):
        facts += [f"p{size}={lower[:size]}", f"s{size}={lower[-size:]}"]
    facts += ["digit"] * word.isdigit() + ["title"] * word.istitle() + ["upper"] * word.isupper()
    own, back, ahead = ([place + fact for fact in facts] for place in ("0", "-1", "+1"))
    return _Facts(["bias", *own], back, ahead, ["-2l=" + lower], ["2l=" + lower])


def _symbol_features(symbols: list[str]) -> list[list[str]]:
    """The position, and each symbol and each pair of symbols within reach."""
    padded = ["^"] * _REACH + symbols + ["$"] * _REACH
    pairs = list(map(str.__add__, padded, padded[1:]))
    columns = [["bias"] * len(symbols), [f"pos={min(at, _LAST_POSITION)}" for at in range(len(symbols))]]
    for mark, grams in (("=", padded), ("b=", pairs)):
        for offset in range(len(grams) - len(symbols) + 1):
            name = f"{offset - _REACH}{mark}"
            columns.append([name + gram for gram in grams[offset : offset + len(symbols)]])
    return list(map(list, zip(*columns, strict=True)))
