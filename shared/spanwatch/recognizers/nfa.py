"""Regular expressions to a position automaton (Glushkov's construction; Berry and Sethi, 1986).

The syntax is the regular part of Python's: characters, classes, `|`, `(?:...)`, `(?i:...)`, `?`, `*`, `+` and
`{m,n}`. A position is one character or class of a pattern. A set of positions is an int, a bit for each.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

from spanwatch.recognizers.alphabet import ALPHABET

_TOKEN = re.compile(r"\[\^?(?:\\.|[^\]\\])+\]|\\x\w\w|\\.|\(\?i?:|\{\d+(?:,\d*)?\}|.", re.DOTALL)
_UNSUPPORTED = re.compile(r"[(^$?*+]|\\[bBAZ1-9]")
_REPEATS = {"?": "{0,1}", "*": "{0,}", "+": "{1,}"}


class _Fragment(NamedTuple):
    """The automaton of part of a pattern."""

    first: int  # The positions that can read its first character.
    last: int  # Those that can read its last.
    optional: bool  # Whether it matches the empty string.


_EMPTY = _Fragment(0, 0, True)


class Nfa:
    """The automaton of several patterns. Position 0 is the start, and reads nothing."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self.follow = [0]  # For each position, those that can read the next character.
        self.last: list[int] = []  # For each pattern, the positions that end a match.
        self._positions_of_class: dict[str, int] = {}
        for pattern in patterns:
            re.compile(pattern)  # For its error messages.
            self._tokens, self._at = [*_TOKEN.findall(pattern), ")"], 0
            fragment = self._parse_alternatives(ignore_case=False)
            self.follow[0] |= fragment.first
            self.last.append(fragment.last)

        self.readers = [0] * len(ALPHABET)  # For each symbol, the positions that can read it.
        for character_class, positions in self._positions_of_class.items():
            for symbol in _symbols_in(character_class):
                self.readers[symbol] |= positions

    def following(self, positions: int) -> int:
        """The positions that can read the character after `positions`."""
        following = 0
        for position in _bits(positions):
            following |= self.follow[position]
        return following

    def _parse_alternatives(self, ignore_case: bool) -> _Fragment:
        """Read up to and including the closing parenthesis."""
        first, last, optional = 0, 0, False
        while True:
            branch = _EMPTY
            while self._tokens[self._at] not in ("|", ")"):
                branch = self._concatenate(branch, self._parse_repeat(ignore_case))
            first, last, optional = first | branch.first, last | branch.last, optional or branch.optional
            self._at += 1
            if self._tokens[self._at - 1] == ")":
                return _Fragment(first, last, optional)

    def _parse_repeat(self, ignore_case: bool) -> _Fragment:
        """Read an atom and its quantifier. Each copy needs its own positions, so the atom is read again."""
        atom_at = self._at
        copies = [self._parse_atom(ignore_case)]
        quantifier = _REPEATS.get(self._tokens[self._at], self._tokens[self._at])
        if not quantifier.startswith("{") or quantifier == "{":
            return copies[0]
        bounds = quantifier[1:-1].split(",")
        least, unbounded = int(bounds[0]), not bounds[-1]
        while len(copies) < int(bounds[-1] or least):
            self._at = atom_at
            copies.append(self._parse_atom(ignore_case))
        self._at += 1
        if unbounded:
            self._concatenate(copies[-1], copies[-1])

        fragment = _EMPTY
        for index in reversed(range(len(copies))):  # x{1,3} is x(x(x)?)?, which keeps the sets small.
            fragment = self._concatenate(copies[index], fragment)
            if index >= least:
                fragment = fragment._replace(optional=True)
        return fragment

    def _parse_atom(self, ignore_case: bool) -> _Fragment:
        token = self._tokens[self._at]
        self._at += 1
        if token in ("(?:", "(?i:"):
            return self._parse_alternatives(ignore_case or token == "(?i:")
        if _UNSUPPORTED.fullmatch(token):
            raise ValueError(f"a recognizer's pattern can't have {token!r} there")
        position = 1 << len(self.follow)
        self.follow.append(0)
        character_class = f"(?i:{token})" if ignore_case else token
        self._positions_of_class[character_class] = (
            self._positions_of_class.get(character_class, 0) | position
        )
        return _Fragment(position, position, False)

    def _concatenate(self, left: _Fragment, right: _Fragment) -> _Fragment:
        for position in _bits(left.last):
            self.follow[position] |= right.first
        return _Fragment(
            first=left.first | right.first if left.optional else left.first,
            last=left.last | right.last if right.optional else right.last,
            optional=left.optional and right.optional,
        )


@cache
def _symbols_in(character_class: str) -> list[int]:
    return [match.start() for match in re.finditer(character_class, ALPHABET)]


def _bits(positions: int) -> Iterator[int]:
    while positions:
        highest = positions.bit_length() - 1
        yield highest
        positions ^= 1 << highest
