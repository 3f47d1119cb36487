"""Find the values of several kinds in a batch of strings, in one pass."""

import threading
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanwatch.native.jit import typed_once
from spanwatch.recognizers import scan_kernel
from spanwatch.recognizers.alphabet import ALPHABET, IS_ALPHANUMERIC, fold_codes, join_codes
from spanwatch.recognizers.kinds import KINDS, Kind
from spanwatch.recognizers.nfa import Nfa
from spanwatch.recognizers.scan_kernel import DEAD, NOT_BUILT, START, Dfa

MAX_KINDS = 63  # The bits of an int64.
_CHECKSUMS = {None: scan_kernel.NO_CHECKSUM, "luhn": scan_kernel.LUHN, "mod97": scan_kernel.MOD_97}
_scan = typed_once(scan_kernel.scan)


class Matches(NamedTuple):
    """The values that were found, in order and without overlaps. Each column is int32[matches]."""

    record: np.ndarray  # Which string of the batch.
    start: np.ndarray  # In code points of that string.
    end: np.ndarray
    kind: np.ndarray  # An index into `Scanner.names`.


class Scanner:
    """A lexer for the given kinds. Time is linear in the input, whatever it holds. Threads may share one.

    At each place the longest value wins, and then the earlier kind. A value never starts just after, or ends
    just before, a letter or digit. The DFA's transitions are built as the input first takes them, since
    building all of them would delay the start by seconds.
    """

    def __init__(self, kinds: Sequence[Kind] = KINDS) -> None:
        if len(kinds) > MAX_KINDS:
            raise ValueError(f"a scanner takes at most {MAX_KINDS} kinds")
        self.kinds = tuple(kinds)
        self.names = tuple(kind.name for kind in kinds)
        self._nfa = Nfa([kind.pattern for kind in kinds])
        self._accepting = sum(self._nfa.last)  # No two patterns share a position.
        self._state_of = {0: DEAD, 1: START}  # By its set of the NFA's positions.
        self._following = list(map(self._nfa.following, self._state_of))  # For each state.
        self._dfa = Dfa(
            transitions=np.full((2, len(ALPHABET)), NOT_BUILT, np.int32),
            accepts=np.zeros(2, np.int64),
            checksums=np.array([_CHECKSUMS[kind.checksum] for kind in kinds], np.uint8),
            is_alphanumeric=IS_ALPHANUMERIC,
        )
        self._dfa.transitions[DEAD] = DEAD
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[tuple[Kind, ...]]]:
        return Scanner, (self.kinds,)

    def scan(self, strings: Sequence[str]) -> Matches:
        return self.scan_codes(*join_codes(strings))

    def scan_codes(self, codes: np.ndarray, bounds: np.ndarray) -> Matches:
        """Scan code points that are joined already: string i is `codes[bounds[i]:bounds[i + 1]]`."""
        bounds = np.ascontiguousarray(bounds, np.int64)
        if bounds[0] < 0 or bounds[-1] > len(codes) or (bounds[1:] < bounds[:-1]).any():
            raise ValueError("bounds must be ascending offsets into codes")
        return Matches(*self.scan_rows(codes, bounds).T.copy())

    def scan_rows(self, codes: np.ndarray, bounds: np.ndarray) -> np.ndarray:
        """int32[matches, 4]: `scan_codes` with a row for each match, in half the time for one short string.

        It does not check `bounds`, which must be contiguous, int64 and ascending offsets into `codes`.
        """
        symbols = fold_codes(codes)
        progress = np.array([0, bounds[0], 0], np.int64)
        found = np.empty((len(symbols), len(Matches._fields)), np.int32)
        with self._lock:
            while missing := _scan(self._dfa, symbols, bounds, progress, found):
                self._build_transition(*divmod(missing, len(ALPHABET)))
        return found[: progress[2]]

    def _build_transition(self, state: int, symbol: int) -> None:
        """One step of the subset construction."""
        target = self._state_for(self._following[state] & self._nfa.readers[symbol])
        self._dfa.transitions[state, symbol] = target

    def _state_for(self, positions: int) -> int:
        """It is added if it is new."""
        state = self._state_of.setdefault(positions, len(self._following))
        if state < len(self._following):
            return state
        self._following.append(self._nfa.following(positions))
        transitions, accepts = self._dfa.transitions, self._dfa.accepts
        if state == len(accepts):
            self._dfa = self._dfa._replace(
                transitions=np.concatenate([transitions, np.full_like(transitions, NOT_BUILT)]),
                accepts=np.concatenate([accepts, np.zeros_like(accepts)]),
            )
        if positions & self._accepting:
            self._dfa.accepts[state] = sum(
                1 << kind for kind, last in enumerate(self._nfa.last) if positions & last
            )
        return state
