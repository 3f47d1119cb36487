"""A template, and how a message lines up with one."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from spanwatch.log_templates.lines.tokens import Token

SLOT = "<*>"


class Template(msgspec.Struct, eq=False):
    """The constant words of a family of messages, and the slots between them."""

    id: str
    tokens: list[Token]
    trailer: str
    level: str  # Of its first line.
    created: int  # By the miner's clock, as is `last_seen`.
    last_seen: int
    count: int = 0
    is_taught: bool = False
    signatures: list[int] = []  # Hashes of the first signatures that it matched, which stay with it.
    replaces: list[str] = []  # The latest ids that were merged into it.
    revision: int = 0  # Rises when its tokens change or it ends, which outdates what was made from it.

    @property
    def text(self) -> str:
        parts = [token.separator + (token.word or SLOT) for token in self.tokens]
        return "".join([*parts, self.trailer]).strip()

    @property
    def labels(self) -> list[str]:
        return [token.label for token in self.tokens if not token.word]


class Gap(NamedTuple):
    """What lies between two shared words: `template[start:end]`, and `message[message_start:message_end]`."""

    start: int
    end: int
    message_start: int
    message_end: int


class Alignment(NamedTuple):
    shared: int  # How many words.
    gaps: list[Gap]  # Those with a token on either side.


def align(template: Sequence[Token], message: Sequence[Token]) -> Alignment:
    """Line up a longest common subsequence of the words."""
    ours = [index for index, token in enumerate(template) if token.word]
    theirs = [index for index, token in enumerate(message) if token.word]
    pairs = _common_words([template[index].word for index in ours], [message[index].word for index in theirs])
    gaps, start, message_start = [], 0, 0
    for end, message_end in [*((ours[i], theirs[j]) for i, j in pairs), (len(template), len(message))]:
        if start < end or message_start < message_end:
            gaps.append(Gap(start, end, message_start, message_end))
        start, message_start = end + 1, message_end + 1
    return Alignment(len(pairs), gaps)


def _common_words(a: list[str], b: list[str]) -> list[tuple[int, int]]:
    """Pairs of indexes. Only what lies between the common prefix and suffix needs the quadratic table."""
    if a == b:
        return [(i, i) for i in range(len(a))]
    shorter = min(len(a), len(b))
    prefix = suffix = 0
    while prefix < shorter and a[prefix] == b[prefix]:
        prefix += 1
    while suffix < shorter - prefix and a[-1 - suffix] == b[-1 - suffix]:
        suffix += 1
    in_both = set(a[prefix : len(a) - suffix]).intersection(b[prefix : len(b) - suffix])
    rows = [i for i in range(prefix, len(a) - suffix) if a[i] in in_both]
    columns = [j for j in range(prefix, len(b) - suffix) if b[j] in in_both]
    pairs = [(i, i) for i in range(prefix)]
    last_pairs = [(len(a) - back, len(b) - back) for back in range(suffix, 0, -1)]
    if [a[i] for i in rows] == [b[j] for j in columns]:
        return [*pairs, *zip(rows, columns, strict=True), *last_pairs]

    # longest[r][c] is for the rows from r on and the columns from c on.
    longest = [[0] * (len(columns) + 1) for _ in range(len(rows) + 1)]
    for r in reversed(range(len(rows))):
        row, below, word = longest[r], longest[r + 1], a[rows[r]]
        for c in reversed(range(len(columns))):
            row[c] = below[c + 1] + 1 if word == b[columns[c]] else max(below[c], row[c + 1])

    r = c = 0
    while r < len(rows) and c < len(columns):
        if a[rows[r]] == b[columns[c]]:
            pairs.append((rows[r], columns[c]))
            r, c = r + 1, c + 1
        elif longest[r + 1][c] >= longest[r][c + 1]:
            r += 1
        else:
            c += 1
    return pairs + last_pairs
