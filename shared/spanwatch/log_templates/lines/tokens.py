"""A message as tokens: words and values. Punctuation is kept for display, and plays no part in matching."""

import re
import unicodedata
from typing import NamedTuple

import msgspec

from spanwatch.log_templates.lines.english import (
    ACCOUNTS,
    CONSTANTS,
    CREDENTIALS,
    FUNCTION_WORDS,
    PREPOSITIONS,
    ROLES,
    SUPERUSERS,
    tells_state,
)
from spanwatch.log_templates.lines.placeholders import ANY_PLACEHOLDER, TYPE_OF

MAX_TOKENS = 48  # Of a template. Values after these are still spans.
CUT = " …"  # The trailer of a message that has more.
_MAX_WORD_LENGTH = 200
_MAX_SEPARATOR_LENGTH = 60

_LETTER = r"[\w\u0300-\u036f]"  # With combining accents.
_TOKEN = re.compile(
    rf"([{ANY_PLACEHOLDER}]|\w{_LETTER}*+(?:(?:[-+]{{1,3}}|[./\\@$~]|'(?=t\b)){_LETTER}++)*+)"
)
_PACKAGE = re.compile(r"(?:com|org|net|io)\.\w+\.")
_COMMON_SEPARATORS = frozenset([" ", "=", ":", ", ", ": ", " ("])
_BLANKS = re.compile(r"\s+")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
# In a string with one character for each token: a value five times, or a run with a value in it twice.
_REPEAT = re.compile(r"(\*)\*{4,}|((?=.{0,11}\*).{2,12}?)\2+")


class Token(msgspec.Struct, omit_defaults=True, gc=False):
    """A word or a value of a message. In a template, a value is a slot."""

    separator: str  # The blanks and punctuation before it.
    word: str  # Empty for a value.
    type: str = ""  # Of a value.
    label: str = ""  # Of a slot.
    max_words: int = 0  # How many plain words a slot takes.
    start: int = 0  # In the message.
    end: int = 0


class Message(NamedTuple):
    tokens: list[Token]
    trailer: str  # The punctuation after the last token.
    left_out: list[Token]  # The values of repeats, and those past MAX_TOKENS.

    @property
    def signature(self) -> str:
        """The words, with `*` for each run of values. Messages with one signature have one template."""
        parts = [""]
        for token in self.tokens:
            if token.word or parts[-1] != "*":
                parts.append(token.word or "*")
        return " ".join(parts[1:])


def tokenize(shape: str, is_escaped: bool = False) -> Message:
    """The tokens of a message's shape. Of an escaped one, only those of its first line."""
    if is_escaped and "\\" in shape:
        shape = _ESCAPE.sub(_unescaped, shape).partition("\n")[0]
    tokens: list[Token] = []
    end = 0
    *pieces, trailer = _TOKEN.split(shape)
    for separator, word in zip(pieces[::2], pieces[1::2], strict=True):
        start = end + len(separator)
        end = start + len(word)
        if separator not in _COMMON_SEPARATORS:
            separator = _tidied(separator)
        if not word.isascii():
            word = unicodedata.normalize("NFC", word)
        type = TYPE_OF.get(word) or ("word" if _is_value(word, separator, tokens) else "")
        tokens.append(Token(separator, "" if type else word, type, "", 0, start, end))

    trailer = _tidied(trailer).rstrip()
    kept = _without_repeats(tokens)
    if len(kept) == len(tokens) <= MAX_TOKENS:
        return Message(tokens, trailer, [])
    trailer = CUT if len(kept) > MAX_TOKENS else trailer
    starts = {token.start for token in kept[:MAX_TOKENS]}
    return Message(
        kept[:MAX_TOKENS], trailer, [each for each in tokens if each.type and each.start not in starts]
    )


def _is_value(word: str, separator: str, before: list[Token]) -> bool:
    if word.lower() in CONSTANTS and (word != "none" or separator != " "):
        return True
    if len(word) > _MAX_WORD_LENGTH or ("." in word and _PACKAGE.match(word) and not tells_state(word)):
        return True
    return separator == " " and len(before) > 1 and _is_account(word, before)


def _is_account(word: str, before: list[Token]) -> bool:
    """Whether the words before it show a name at first sight: "for user bob", "password for bob"."""
    last, second_last = before[-1].word, before[-2].word
    if word in SUPERUSERS and last in ("for", "by", "user"):
        return True
    if last in ACCOUNTS and second_last in PREPOSITIONS:
        is_name = len(before) < 3 or before[-3].word != "due"  # "due to user request"
    else:
        is_name = last == "for" and second_last in CREDENTIALS and word not in ROLES
    return is_name and word not in FUNCTION_WORDS and not tells_state(word)


def _tidied(separator: str) -> str:
    return _BLANKS.sub(" ", separator.replace("\0", ""))[:_MAX_SEPARATOR_LENGTH]


def _unescaped(escape: re.Match[str]) -> str:
    """The character, with NULs for padding, so that no offset moves."""
    code = escape[1]
    character = chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": " ", "r": " "}.get(code, code)
    if character.isalnum():  # It would split its word, so it stays as it is written.
        return "_" + code
    return (character if character.isascii() or character in TYPE_OF else " ").rjust(len(escape[0]), "\0")


def _without_repeats(tokens: list[Token]) -> list[Token]:
    """A list of any length, such as "a=1, a=2, a=3", has the template of its first item."""
    if len(tokens) < 8:
        return tokens
    tokens_read = tokens[: 20 * MAX_TOKENS]
    letters = {"": "*"}
    spelled = "".join([letters.setdefault(token.word, chr(0x100 + len(letters))) for token in tokens_read])
    kept, at = [], 0
    for match in _REPEAT.finditer(spelled):
        unit = match[1] or match[2]
        if "*" in unit and (unit.strip("*") or len(match[0]) > 4):
            kept += tokens[at : match.start() + len(unit)]
            at = match.end()
    return kept + tokens[at : len(tokens_read)] if at else tokens
