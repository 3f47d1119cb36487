"""The user's rules: regular expressions whose matches are always marked.

RE2 runs them. It never backtracks, so no pattern and no text can make a search take long.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.text import String
from spanwatch.text.tokens import Tokens

_MARKED_GROUP = b"span"

# One search is linear, but `a*b|a` reads the rest of "aaa..." for each of its matches. So after a text's
# first matches, a search sees only so many bytes.
_UNBOUNDED_SEARCHES = 100
_WINDOW_BYTES = 2_000


class Rule(NamedTuple):
    label: str
    pattern: str


class Rules(Annotator):
    """It adds no attribute: rules are laid over what the model finds, and teach it nothing."""

    type_name = "rules"
    attributes = ()
    templates = {}  # noqa: RUF012

    def __init__(self, resource: bytes) -> None:
        super().__init__(resource)
        self.rules = msgspec.json.decode(resource, type=list[Rule])
        self._compiled = list(map(_compile, self.rules))
        self._all_at_once = _compile_set(self.rules)

    @classmethod
    def of(cls, rules: Sequence[Rule]) -> "Rules":
        return cls(msgspec.json.encode(rules))

    def describe(self) -> list[str]:
        return [f"{label}={pattern}" for label, pattern in self.rules]

    def annotate(self, strings: Sequence[String], tokens: Tokens) -> np.ndarray:
        return np.empty((len(tokens.word), 0), np.uint32)

    def find(self, strings: Sequence[String], tokens: Tokens) -> list[np.ndarray]:
        """Each rule's matches in the texts, in order, as int64[matches, 2] offsets into `tokens.codes`."""
        numbers = np.flatnonzero(~tokens.symbolic).tolist()
        texts: list[Any] = [strings[number] for number in numbers]
        encoded = [text.encode("utf-8", "surrogatepass") for text in texts]
        bases = tokens.base[numbers].tolist()
        found = []
        for pattern, candidates in zip(self._compiled, self._candidates(encoded), strict=True):
            offsets: list[int] = []
            group = pattern.groupindex.get(_MARKED_GROUP, 0)
            for index in candidates:
                text, data, base = texts[index], encoded[index], bases[index]
                if own := _match_offsets(pattern, group, data):
                    if len(data) != len(text):
                        own = _code_point_offsets(data, own)
                    offsets += [base + offset for offset in own]
            matches = np.array(offsets, np.int64).reshape(-1, 2)
            found.append(matches[matches[:, 0] < matches[:, 1]])
        return found

    def _candidates(self, texts: list[bytes]) -> list[list[int]]:
        """For each rule, the indexes of the texts that it may match. One search serves all the rules."""
        if self._all_at_once is None:
            return [list(range(len(texts)))] * len(self.rules)
        candidates: list[list[int]] = [[] for _ in range(len(self.rules) + 1)]
        for index, numbers in enumerate(map(self._all_at_once.Match, texts)):
            for number in numbers or range(len(self.rules)):
                candidates[number].append(index)
        return candidates[:-1]


def _options() -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    return options


def _compile_set(rules: Sequence[Rule]) -> Any:
    """None if the rules are too large for one set.

    A search that runs out of memory reports no match. So the set ends with a pattern that always matches.
    """
    import re2

    patterns = re2.Set.SearchSet(_options())
    try:
        for pattern in [*(rule.pattern for rule in rules), ""]:
            patterns.Add(pattern.encode())
        patterns.Compile()
    except re2.error:
        return None
    return patterns


def _compile(rule: Rule) -> Any:
    import re2

    try:
        return re2.compile(rule.pattern.encode(), _options())
    except re2.error as error:
        reason = error.args[0].decode(errors="replace")
        if "perl operator" in reason or "escape sequence" in reason:
            reason += " (RE2 has no lookaround or backreferences; put the part to mark in `(?P<span>...)`)"
        raise SpanwatchError(f"the rule for {rule.label!r} is not a valid pattern: {reason}") from None


def _match_offsets(pattern: Any, group: int, data: bytes) -> list[int]:
    """The start and then the end of this group of each match, in bytes."""
    offsets: list[int] = []
    at = searches = 0
    while at < len(data):
        stop = len(data) if searches < _UNBOUNDED_SEARCHES else min(at + _WINDOW_BYTES, len(data))
        match = pattern.search(data, at, stop)
        searches += 1
        if stop < len(data) and (match is None or match.start() > at + _WINDOW_BYTES // 2):
            at += _WINDOW_BYTES // 2  # A match that starts later may be cut short.
        elif match is None:
            break
        else:
            start, end = match.span(group)
            if start < end:
                offsets += start, end
            start, end = match.span()
            at = max(end, start + 1)
    return offsets


def _code_point_offsets(data: bytes, offsets: list[int]) -> list[int]:
    starts_code_point = np.frombuffer(data, np.uint8) & 0xC0 != 0x80
    return np.searchsorted(np.flatnonzero(starts_code_point), offsets).tolist()
