"""The compiled part of the scanner: longest matches of a DFA, as a lexer finds them."""

from typing import NamedTuple

import numpy as np

from spanwatch.native.jit import kernel

DEAD, START, NOT_BUILT = 0, 1, -1
NO_CHECKSUM, LUHN, MOD_97 = range(3)

MAX_LOOKAHEAD = 64
"""An attempt stops after this many spaces and punctuation marks with no match, which keeps time linear."""

_ZERO, _NINE, _LOWER_A, _LOWER_Z, _LOWER_CASE_BIT = ord("0"), ord("9"), ord("a"), ord("z"), 32


class Dfa(NamedTuple):
    transitions: np.ndarray  # int32[states, symbols]; each is NOT_BUILT until it is needed
    accepts: np.ndarray  # int64[states]; bit k is set if the pattern of kind k matches in this state
    checksums: np.ndarray  # uint8[kinds]
    is_alphanumeric: np.ndarray  # bool[symbols]


@kernel()
def scan(dfa: Dfa, symbols: np.ndarray, bounds: np.ndarray, progress: np.ndarray, found: np.ndarray) -> int:
    """Find leftmost-longest matches that neither follow nor precede a letter or digit.

    String i is `symbols[bounds[i]:bounds[i + 1]]` (uint8, int64). Each match is a row of `found`,
    int32[symbols, 4]: string, start, end and kind. Of two kinds that match, the lower wins.

    Returns 0 when done, or the flat index of a transition that must be built. `progress`, int64[3], holds the
    string, the offset and the number of matches, from which the next call goes on. A symbol is read by at
    most MAX_LOOKAHEAD + 2 attempts, and nearly always by one. Unsigned indexes spare a check for the sign.
    """
    start, count = progress[1], progress[2]
    for string in range(progress[0], len(bounds) - 1):
        origin, stop = bounds[string], bounds[string + 1]
        while start < stop:
            state, at, kind, lookahead = START, start, -1, 0
            end = stop  # Of the match; with none yet, of the first word. The next attempt starts after it.
            while lookahead <= MAX_LOOKAHEAD:
                symbol = symbols[np.uint64(at)] if at < stop else np.uint8(0)
                if not dfa.is_alphanumeric[symbol]:
                    end, lookahead = min(end, at), lookahead + 1
                    if dfa.accepts[np.uint64(state)]:
                        accepted = _first_valid_kind(dfa, state, symbols[start:at])
                        if accepted >= 0:
                            end, kind, lookahead = at, accepted, 0
                    if at == stop:
                        break
                following = dfa.transitions[np.uint64(state), symbol]
                if following == NOT_BUILT:
                    progress[0], progress[1], progress[2] = string, start, count
                    return state * dfa.transitions.shape[1] + np.int64(symbol)
                if following == DEAD and end < stop:
                    break
                state, at = following, at + 1

            if kind >= 0:
                found[count, 0], found[count, 1] = string, start - origin
                found[count, 2], found[count, 3] = end - origin, kind
                count += 1
            ends_in_punctuation = kind >= 0 and not dfa.is_alphanumeric[symbols[end - 1]]
            start = end if ends_in_punctuation else min(end + 1, stop)
    progress[2] = count
    return 0


@kernel(inline=True)
def _first_valid_kind(dfa: Dfa, state: int, value: np.ndarray) -> int:
    """The lowest kind that the state accepts and whose checksum the value passes, or -1."""
    for kind in range(len(dfa.checksums)):
        if dfa.accepts[state] >> kind & 1:
            checksum = dfa.checksums[kind]
            if checksum == LUHN and not _passes_luhn(value):
                continue
            if checksum == MOD_97 and not _passes_mod_97(value):
                continue
            return kind
    return -1


@kernel(inline=True)
def _passes_luhn(value: np.ndarray) -> bool:
    """The check digit of a card number (ISO/IEC 7812). Separators are skipped."""
    total, doubled = 0, False
    for at in range(len(value) - 1, -1, -1):
        if _ZERO <= value[at] <= _NINE:
            digit = value[at] - _ZERO
            if doubled:
                digit = 2 * digit // 10 + 2 * digit % 10
            total, doubled = total + digit, not doubled
    return total % 10 == 0


@kernel(inline=True)
def _passes_mod_97(value: np.ndarray) -> bool:
    """The check digits of an IBAN (ISO 13616), which is read with its first four characters last."""
    remainder = 0
    for at in range(4, len(value) + 4):
        symbol = value[at % len(value)]
        if _ZERO <= symbol <= _NINE:
            remainder = (remainder * 10 + symbol - _ZERO) % 97
        elif _LOWER_A <= symbol | _LOWER_CASE_BIT <= _LOWER_Z:
            remainder = (remainder * 100 + (symbol | _LOWER_CASE_BIT) - _LOWER_A + 10) % 97
    return remainder == 1
