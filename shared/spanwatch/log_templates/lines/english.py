"""The English words that the rules know. In a log in another language, templates merge on evidence alone."""

import re


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PREPOSITIONS = _words(
    "about after against as at before by for from in into of on onto per since to until via with"
)
FUNCTION_WORDS = PREPOSITIONS | _words(
    "a all an and any are be been but can could did do does had has have if is it its may must new now only"
    " or over should so still than that the then this too under was were when which while will would yet got"
    " took sent wrote read ran found set lost left"
)
"""Words that can't name a value."""

ACCOUNTS = _words("user username login account role host hostname tenant customer")
ROLES = ACCOUNTS | _words(
    "bucket channel client cluster collection container database db device domain file group index"
    " interface job key module name namespace node package plugin pod pool project queue region schema"
    " server service table task thread topic unit volume worker zone"
)
"""Nouns that a name often follows."""

CREDENTIALS = _words("password passphrase publickey credentials")
SUPERUSERS = _words("root admin")
NEGATIONS = _words("not no never cannot can't couldn't won't")

TIME_UNITS = _words(
    "ns us µs ms s sec secs msec msecs usec second seconds millis milliseconds millisecond microseconds"
    " nanoseconds min mins minute minutes hour hours day days"
)
CONSTANTS = _words("true false null nil none")

_STATES = NEGATIONS | _words(
    "non without on off up down in out ok okay success successful"
    " successfully succeeds error errors err fail fails failure fatal panic warning warn timeout invalid"
    " illegal valid bad good unknown unable unavailable available unreachable unhealthy healthy ready busy"
    " idle full empty active inactive online offline dead alive lost found done complete start stop begin"
    " end open close enter exit enable disable add remove connect disconnect lock unlock login logout pause"
    " resume crash abort corrupt broken reset shutdown allow deny accept reject high low slow"
)
_STATE_STEMS = (*(state for state in _STATES if len(state) > 3), "denied", "refus", "expir", "clos")
_MEANINGFUL = FUNCTION_WORDS | ROLES | TIME_UNITS | CONSTANTS | CREDENTIALS | SUPERUSERS
_STATE_ENDING = re.compile(r"^[^\d./]*[a-z]{3}(?:ed|ing)$|(?:exception|error)$")
_ENUM = re.compile(r"(?:^|\.)[A-Z]+(?:_[A-Z]+)+$")


def tells_state(word: str) -> bool:
    """Whether a word says what happened, so that it can't be a value: "VM started" is not "VM paused"."""
    lower = word.lower()
    return lower in _STATES or bool(_STATE_ENDING.search(lower) or _ENUM.search(word))


def only_ends_like_state(word: str) -> bool:
    """Whether nothing but its ending makes it a state, as with "ahmed" and "billing", but not "failed"."""
    lower = word.lower()
    return lower.endswith(("ed", "ing")) and not lower.startswith(_STATE_STEMS)


def has_meaning(word: str) -> bool:
    """Whether any rule treats this word in lower case differently from a name."""
    return word in _MEANINGFUL or tells_state(word)
