"""Whether a phrase can stand as the title of a page. No list of words is needed, so any language will do."""

import re

_HANDLES_AT_EDGE = re.compile(r"\A(?:@\w+[\s:,.]*)+|(?:[\s,]*(?<!\w)@\w+)+\Z")
_SHORT = 4  # Letters. Most words that carry no meaning by themselves have no more.


def without_handles(phrase: str) -> str:
    """Less the handles at its start and end: they say who is addressed, and not what is wrong."""
    return _HANDLES_AT_EDGE.sub("", phrase) if "@" in phrase else phrase


def is_plain_word(phrase: str) -> bool:
    """Whether it is one word of a script that has case, and no name, code or tag."""
    return phrase.isalpha() and (phrase.islower() or is_weak_title(phrase))


def is_weak_title(phrase: str) -> bool:
    """Whether it is empty, or one short word that is no abbreviation: "his" or "Same", and not "DFW"."""
    is_short_word = len(phrase) <= _SHORT and phrase.isalpha()
    return not phrase or (is_short_word and (phrase.islower() or phrase.istitle()))
