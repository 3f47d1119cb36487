"""When a message belongs to a template that it differs from."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from spanwatch.log_templates.lines.english import (
    ACCOUNTS,
    FUNCTION_WORDS,
    NEGATIONS,
    PREPOSITIONS,
    ROLES,
    TIME_UNITS,
    only_ends_like_state,
    tells_state,
)
from spanwatch.log_templates.lines.tokens import Token
from spanwatch.log_templates.mining.template import Alignment, Gap, Template, align

_NAME_LIKE = re.compile(r"\d|\w[./\\]\w")
_FUNCTION_NAME = re.compile(r"[a-z]+[A-Z]|[A-Za-z]\w*\.[a-z]\w*$")
_SYSTEMD_UNITS = (".service", ".socket", ".timer", ".mount", ".scope", ".slice", ".target")
_BEFORE_NAME = ACCOUNTS | {"for", "by", "of"}  # A state follows other prepositions: "changed to stopped".
_QUOTES = ("'", '"', "`", "‘", "“")
_MAX_PLAIN_WORDS, _MAX_VALUES_BESIDE = 2, 6  # In a gap that may become a slot.


class Comparison(NamedTuple):
    template: Template
    shared: int  # How many words.
    to_widen: list[Gap]  # Where the template needs a slot that it does not have yet.
    doubtful: Gap | None  # Where plain words differ. They are a slot only once enough of them are seen.


def compare(template: Template, message: Sequence[Token]) -> Comparison | None:
    """None if the two can't be one template."""
    alignment = align(template.tokens, message)
    to_widen, doubtful = [], None
    for gap in alignment.gaps:
        if _is_one_value(template.tokens, gap.start, gap.end) and _is_one_value(message, *gap[2:]):
            continue
        ours = _Side(template.tokens, gap.start, gap.end)
        theirs = _Side(message, gap.message_start, gap.message_end)
        if _fits_slot(ours, theirs, template.is_taught):
            continue
        if _are_both_values(ours, theirs, alignment):
            if ours.words or not ours.values:
                to_widen.append(gap)
        elif doubtful is None and alignment.shared and ours.may_be_name and theirs.may_be_name:
            doubtful = gap
        else:
            return None
    if template.is_taught and (to_widen or doubtful):
        return None
    return Comparison(template, alignment.shared, to_widen, doubtful)


def values_needed(message: Sequence[Token], gap: Gap, shared: int) -> int:
    """How many different plain words must have been seen in a gap before it is a slot."""
    side = _Side(message, gap.message_start, gap.message_end)
    if shared >= 2 and side.word_before in ROLES:
        return 3
    if shared < 3:
        return 8
    follows_colon = bool(side.tokens) and ":" in side.tokens[0].separator
    if (
        side.word_before in PREPOSITIONS
        or follows_colon
        or any("_" in word or "-" in word for word in side.words)
    ):
        return 3
    return 5


class _Side:
    """The tokens that a template, or a message, has in a gap."""

    def __init__(self, whole: Sequence[Token], start: int, end: int) -> None:
        self._whole, self._start, self._end = whole, start, end
        self.tokens = whole[start:end]
        self.words = [token.word for token in self.tokens if token.word]
        self.values = len(self.tokens) - len(self.words)

    @property
    def word_before(self) -> str:
        return self._whole[self._start - 1].word.lower() if self._start else ""

    @property
    def all_words(self) -> int:
        return sum(1 for token in self._whole if token.word)

    @property
    def is_last(self) -> bool:
        return self._end == len(self._whole)

    @property
    def is_quoted(self) -> bool:
        """Whether it has a quote on each side. At the end of a message, the first is enough."""
        if not self.tokens or not self.tokens[0].separator.endswith(_QUOTES):
            return False
        return self.is_last or self._whole[self._end].separator.startswith((*_QUOTES, "’", "”"))

    @property
    def has_key(self) -> bool:
        """Whether one of its words is the key of `key=value` or `"key": value`."""
        pairs = zip(self.tokens, self._whole[self._start + 1 : self._end + 1], strict=False)
        return any(token.word and after.separator.lstrip().startswith(("=", '":')) for token, after in pairs)

    @property
    def names_function(self) -> bool:
        """Whether it says where in a program the line was written: `onPause ...`, `Store.open() ...`."""
        if self._start > 1 or not self.words or not _FUNCTION_NAME.match(self.tokens[0].word):
            return False
        if self.words[0].endswith(_SYSTEMD_UNITS):
            return False
        after = self._whole[self._start + 1].separator if self._start + 1 < len(self._whole) else ""
        return after.startswith((": ", "(")) or (self._start == 0 and "." not in self.words[0])

    @property
    def tells_state(self) -> bool:
        return self.has_key or self.names_function or any(map(tells_state, self.words))

    @property
    def looks_variable(self) -> bool:
        """Whether it is values, and words that look more like names than prose: eth0, a.txt, 'orders'."""
        if not self.tokens or self.tells_state:
            return False
        return (self.is_quoted and len(self.words) <= 4) or all(map(_NAME_LIKE.search, self.words))

    @property
    def may_be_name(self) -> bool:
        if len(self.words) > _MAX_PLAIN_WORDS or self.values > _MAX_VALUES_BESIDE:
            return False
        if not self.tokens or self.tells_state:
            return False
        return FUNCTION_WORDS.isdisjoint(self.words) and TIME_UNITS.isdisjoint(self.words)

    @property
    def is_word_for_value(self) -> bool:
        """Whether it has one word, where a value might be: alone, joined to a value, or as its unit."""
        if len(self.words) != 1 or self.tells_state or self.words[0] in FUNCTION_WORDS:
            return False
        is_joined = all(" " not in token.separator for token in self.tokens[1:])
        return is_joined or self.tokens[-1].word in TIME_UNITS


def _is_one_value(tokens: Sequence[Token], start: int, end: int) -> bool:
    return start + 1 == end and not tokens[start].word


def _fits_slot(ours: _Side, theirs: _Side, is_taught: bool) -> bool:
    if ours.words or not ours.values or not theirs.tokens:
        return False
    if not theirs.words:
        return True
    if is_taught:
        return len(theirs.words) <= sum(slot.max_words for slot in ours.tokens)
    if _is_odd_name(ours, theirs):
        return True
    if len(theirs.words) > max(slot.max_words for slot in ours.tokens):
        return False
    is_outcome = theirs.words[0] in NEGATIONS or (theirs.is_last and theirs.tells_state)  # "job failed"
    follows_role = theirs.word_before in ROLES and not is_outcome
    is_surely_name = len(theirs.tokens) == 1 and (follows_role or theirs.is_quoted)
    # Beside a slot that a value fills, a word is prose, unless the slot has had both.
    has_room = theirs.values < ours.values or ours.values > 1
    return is_surely_name or (has_room and not theirs.tells_state)


def _is_odd_name(values: _Side, other: _Side) -> bool:
    """Whether `other` has a name that reads as prose, in the place of the first of the values."""
    value, word = values.tokens[0], other.words[0]
    is_in_its_place = len(other.tokens) == len(values.tokens) and other.words == [other.tokens[0].word]
    if not is_in_its_place or other.all_words <= 3 or other.has_key:
        return False
    if only_ends_like_state(word):  # "password for ahmed", "queue of billing"
        is_alike = value.type == "word" and value.separator == other.tokens[0].separator
        return is_alike and other.word_before in _BEFORE_NAME
    # "Invalid user error from": people type anything.
    return other.word_before == "user" and not (other.is_last or word in NEGATIONS or word.endswith("ed"))


def _are_both_values(ours: _Side, theirs: _Side, alignment: Alignment) -> bool:
    shared = alignment.shared
    if not ours.words and not theirs.words:  # A value that is left out at times.
        return shared >= 3
    longer = max(ours.all_words, theirs.all_words)
    if ours.looks_variable and theirs.looks_variable:
        return 2 * shared >= longer
    if ours.words and theirs.words:
        return False
    word_side, value_side = (ours, theirs) if ours.words else (theirs, ours)
    if not value_side.values:
        return False
    if _is_odd_name(value_side, word_side):
        return True
    return word_side.is_word_for_value and shared >= 3 and 4 * shared >= 3 * longer
