"""The user's word lists: which tokens are part of an entry, and what each entry's canonical value is."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from spanwatch.errors import SpanwatchError
from spanwatch.labeling.envelope import require
from spanwatch.labeling.features.annotator import Annotator, AttributeSpec
from spanwatch.labeling.features.feature_templates import NEIGHBORS
from spanwatch.labeling.features.phrases import build_trie, find_nodes, mark_phrases
from spanwatch.native.jit import typed_once
from spanwatch.text import String
from spanwatch.text.tokens import Tokens, Unit, tokenize

LISTED = "listed"
"""The attribute that holds 1 + an index into `WordLists.holders`, or 0, and the template that counts it."""
LISTED_ROLE = "listed_role"

MAX_ENTRY_LENGTH = 200  # In characters. It bounds the time that matching takes at each token.
_SHORT_CODE_LENGTH = 2  # IN, OR and US would otherwise match common words.

_mark_phrases, _find_nodes = typed_once(mark_phrases), typed_once(find_nodes)


class _Stored(msgspec.Struct):
    unit: Unit
    lists: dict[str, dict[str, list[str]]]  # By label: each canonical value's aliases.


class _Entries(NamedTuple):
    """Every spelling in every list."""

    spellings: list[str]
    values: list[str]  # Each one's canonical value.
    list_numbers: np.ndarray  # int64
    is_alias: np.ndarray  # bool


class WordLists(Annotator):
    """An entry matches in any letter case and spacing, but a code of one or two capitals only in capitals."""

    type_name = "lists"
    attributes = (
        AttributeSpec(LISTED, NEIGHBORS, is_coarse=True),
        AttributeSpec(LISTED_ROLE, NEIGHBORS, is_coarse=True),
    )
    templates = {  # noqa: RUF012
        "listed": (0.5, 1.0),
        "listed listed_role": (0.5, 1.0),
        "listed listed_role outline": (0.2, 1.0),
    }

    def __init__(self, resource: bytes) -> None:
        super().__init__(resource)
        stored = msgspec.msgpack.decode(resource, type=_Stored)
        self.labels = list(stored.lists)
        self._sizes = {label: len(values) for label, values in stored.lists.items()}
        entries = _flatten(stored.lists)
        phrases = tokenize(entries.spellings, stored.unit)
        require(np.diff(phrases.first).all() and np.diff(phrases.base).max() <= MAX_ENTRY_LENGTH)
        self._trie, nodes = build_trie(phrases)

        is_code = np.array(
            [len(s) <= _SHORT_CODE_LENGTH and s.isalpha() and s.isupper() for s in entries.spellings]
        )
        self._trie.nodes["needs_capitals"][nodes[is_code]] = True
        self._trie.nodes["needs_capitals"][nodes[~is_code]] = False
        keys = nodes * len(self.labels) + entries.list_numbers
        self._keys, self._values, is_shared = _index_values(entries, keys)
        self._shared_keys = np.unique(keys[is_shared])
        self._exact_values = _exact_values(entries, keys, is_shared)
        self.holders = self._number_holders()
        """Each set of lists that is all of those that hold some phrase, as rising indexes into `labels`."""

    @classmethod
    def of(cls, lists: Mapping[str, Mapping[str, Sequence[str]]], unit: Unit) -> "WordLists":
        """`lists` has, by label, each canonical value's aliases."""
        for label, values in lists.items():
            _check_entries(label, [*values, *chain.from_iterable(values.values())], unit)
        plain = {
            label: {value: list(aliases) for value, aliases in values.items()}
            for label, values in lists.items()
        }
        return cls(msgspec.msgpack.encode(_Stored(unit, plain)))

    def describe(self) -> dict[str, int]:
        """How many values each list has."""
        return dict(self._sizes)

    def annotate(self, strings: Sequence[String], tokens: Tokens) -> np.ndarray:
        columns = np.zeros((len(tokens.word), len(self.attributes)), np.uint32)
        _mark_phrases(self._trie, tokens, columns)
        return columns

    def canonical_values(
        self, tokens: Tokens, starts: np.ndarray, stops: np.ndarray, list_numbers: np.ndarray
    ) -> np.ndarray:
        """object[ranges]: what each range of tokens means in a list, or None."""
        keys = _find_nodes(self._trie, tokens, starts, stops) * len(self.labels) + list_numbers
        at = np.searchsorted(self._keys, keys).clip(max=len(self._keys) - 1)
        values = np.where(self._keys[at] == keys, self._values[at], np.array(None))
        if self._exact_values:
            shared = np.flatnonzero(np.isin(keys, self._shared_keys))
            places = zip(
                keys[shared].tolist(), _spellings(tokens, starts[shared], stops[shared]), strict=True
            )
            values[shared] = list(map(self._exact_values.get, places, values[shared]))
        return values

    def _number_holders(self) -> list[tuple[int, ...]]:
        nodes, list_numbers = np.divmod(self._keys, len(self.labels))
        by_node: dict[int, tuple[int, ...]] = {}
        for node, number in zip(nodes.tolist(), list_numbers.tolist(), strict=True):
            by_node[node] = (*by_node.get(node, ()), number)
        holders = sorted(set(by_node.values()))
        values = {lists: value for value, lists in enumerate(holders, 1)}
        self._trie.nodes["value"][list(by_node)] = [values[lists] for lists in by_node.values()]
        return holders


def _check_entries(label: str, spellings: list[str], unit: Unit) -> None:
    if not spellings:
        raise SpanwatchError(f"the list for {label!r} is empty")
    if not all(isinstance(spelling, str) for spelling in spellings):
        raise SpanwatchError(f"the list for {label!r} has an entry that is not a text")
    longest = max(spellings, key=len)
    if len(longest) > MAX_ENTRY_LENGTH:
        raise SpanwatchError(
            f"the list for {label!r} has an entry of over {MAX_ENTRY_LENGTH} characters: {longest[:40]!r}..."
        )
    if not np.diff(tokenize(spellings, unit).first).all():
        raise SpanwatchError(f"the list for {label!r} has a blank entry")


def _flatten(lists: dict[str, dict[str, list[str]]]) -> _Entries:
    """The canonical values of a list come before its aliases."""
    spellings: list[str] = []
    values: list[str] = []
    sizes = []
    for aliases_of in lists.values():
        aliases = list(chain.from_iterable(aliases_of.values()))
        spellings += [*aliases_of, *aliases]
        values += [*aliases_of, *(value for value, own in aliases_of.items() for _ in own)]
        sizes += [len(aliases_of), len(aliases)]
    list_numbers, is_alias = np.divmod(np.repeat(np.arange(len(sizes)), sizes), 2)
    return _Entries(spellings, values, list_numbers, is_alias.astype(np.bool_))


def _index_values(entries: _Entries, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct keys in order, and the value of the first entry of each. An alias of two has None.

    Last, for each entry, whether it shares its key with an entry of another value.
    """
    distinct_keys, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    all_values = np.array(entries.values, object)
    values = all_values[first]
    differs = all_values != values[inverse]
    is_ambiguous = entries.is_alias[first][inverse] & differs
    values[inverse[is_ambiguous]] = None
    return distinct_keys, values, np.isin(inverse, inverse[differs])


def _spellings(tokens: Tokens, starts: np.ndarray, stops: np.ndarray) -> list[str]:
    """The text of each range of tokens, as it was written."""
    ranges = zip(tokens.at[starts].tolist(), tokens.ends_at(stops - 1).tolist(), strict=True)
    return ["".join(map(chr, tokens.codes[start:end].tolist())) for start, end in ranges]


def _exact_values(
    entries: _Entries, keys: np.ndarray, is_shared: np.ndarray
) -> dict[tuple[int, str], str | None]:
    """By key and spelling, the values of the entries that share a key, as `T` and `t` do."""
    exact: dict[tuple[int, str], str | None] = {}
    for index in np.flatnonzero(is_shared):
        spelling, value = entries.spellings[index], entries.values[index]
        place = int(keys[index]), spelling
        if exact.setdefault(place, value) not in (value, spelling):  # A value beats an alias.
            exact[place] = None
    return exact
