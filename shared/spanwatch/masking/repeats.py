"""A value that was found once in a record is masked wherever else the record has it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from spanwatch.masking.values import Value
from spanwatch.recognizers.alphabet import fold_text

MIN_LENGTH, MAX_LENGTH = 3, 200  # Shorter ones repeat by chance. The upper limit keeps time linear.

# In folded text: a run of letters, a run of digits, or one character of a script that has no spaces.
_WORD = re.compile(r"[a-zA-Zé]+|\d+|§")
_JOINED = re.compile(r"(?:[-.'_@]?[a-zA-Z0-9é]){0,100}")


class Repeats:
    """Finds the given values as whole words, in any letter case."""

    def __init__(self, values: Iterable[Value]) -> None:
        self._values: dict[str, Value] = {}
        self._lengths: dict[str, set[int]] = defaultdict(set)  # By a value's first word.
        for value in values:
            long_enough = len(value.text) >= MIN_LENGTH or not value.text.isascii()
            word = _WORD.search(fold_text(value.text))
            if word and long_enough and len(value.text) <= MAX_LENGTH:
                spelling = value.text[word.start() :]
                self._values.setdefault(spelling.casefold(), value)
                self._lengths[spelling[: len(word[0])].casefold()].add(len(spelling))
        self._shortest = min(map(min, self._lengths.values()), default=None)

    def find(self, text: str) -> Iterator[Value]:
        if self._shortest is None or len(text) < self._shortest:
            return
        folded = fold_text(text)
        for word in _WORD.finditer(folded):
            start = word.start()
            for length in self._lengths.get(text[start : word.end()].casefold(), ()):
                end = start + length
                value = self._values.get(text[start:end].casefold())
                edge = folded[end - 1 : end + 1]
                if value and not (len(edge) == 2 and (edge.isalpha() or edge.isdigit())):
                    lead = value.text[: max(0, len(value.text) - length)]  # Such as the + of a phone number.
                    first = start - len(lead) if text.endswith(lead, 0, start) else start
                    yield value._replace(start=first, end=min(end, len(text)), evidence="guess")


def whole_words(text: str, start: int, end: int) -> tuple[int, int]:
    """The range, widened over what is joined to it: `Marie` in `Anne-Marie`, or `smith` in `j.smith2`."""
    before = _JOINED.match(fold_text(text[max(0, start - 200) : start])[::-1])
    after = _JOINED.match(fold_text(text[end : end + 200]))
    assert before is not None
    assert after is not None
    return start - before.end(), end + after.end()
