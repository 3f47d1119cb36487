"""Personal data that is known by its form: the shared recognizers, and the looser ways that people write."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from spanwatch.masking.glued import GLUED_KINDS, value_in_word
from spanwatch.masking.values import Evidence, Value
from spanwatch.recognizers import Kind, Matches, Scanner
from spanwatch.recognizers.alphabet import fold_text
from spanwatch.recognizers.kinds import (
    CARD,
    DATE,
    DATETIME,
    EMAIL,
    IBAN,
    IP,
    MAC,
    PHONE,
    TIME,
    TOKEN,
    UUID,
    any_of,
)

_MAILBOX = r"\w[\w.%+'!#$&*^~-]*"
_PROVIDER = "(?i:gmail|googlemail|hotmail|outlook|yahoo|icloud|aol|gmx|protonmail|yandex)"
_AT, _DOT = r" ?[\[({<] ?(?i:at|@) ?[\])}>] ?", r"(?: ?[\[({<] ?(?i:dot|\.) ?[\])}>] ?| (?i:dot) )"
_EMAILS = any_of(
    EMAIL.pattern,
    rf'(?:{_MAILBOX}|"[\w .]{{1,40}}"|§{{1,20}})@(?:[\w§-]+\.)+(?:[a-zA-Zé][a-zA-Z0-9é]+|§{{2,4}})',
    rf"{_MAILBOX}@\[[\d.]+\]",
    # A bounce address holds another, with = for its @. Elsewhere, what stands before = is a field's name.
    rf"(?:\w[\w.-]*\+[\w.+-]*|(?i:srs[01]|prvs|bounces?-[\w.-]+))=[\w.+=-]*{EMAIL.pattern}",
    # Disguised or mistyped.
    rf"{_MAILBOX}(?:{_DOT}\w+){{0,3}}(?:{_AT}|@)[\w-]+(?:(?:\.|{_DOT})[\w-]+)*(?:\.|{_DOT})[a-zA-Z]{{2,}}",
    rf"{_MAILBOX}(?:{_DOT}\w+){{0,3}} (?i:at) [\w.-]+(?:{_DOT}[\w-]+)+",
    rf"{_MAILBOX}(?: ?@ ?|{_AT}| (?i:at) ){_PROVIDER}(?:\.[a-zA-Z]+|[., ] ?com)+",
    rf"{_MAILBOX}@{_PROVIDER}",
    rf"{_MAILBOX} @ [\w.-]+\.(?:com|org|net|edu)(?:\.[a-z]{{2}})?",
)
_NATIONAL_IDS = any_of(
    r"\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}",  # United States.
    r"[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]",  # United Kingdom.
    r"\d{3}\.\d{3}\.\d{3}-\d\d|\d\d?\.\d{3}\.\d{3}-[\dkKX]",  # Brazil and Chile.
    r"(?:\d|[XYZ]-?)\d{7}-?[G-Z]|\d{8}-[A-F]",  # Spain. Without a dash, A to F would be a hex id.
    r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",  # Italy.
    r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d",  # Mexico.
    r"[A-Z]{5}\d{4}[A-Z]",  # India's tax number.
    r"[1-8]\d{5}(?:19|20)\d\d[01]\d[0-3]\d{4}[\dxX]",  # China.
    r"[STFGM]\d{7}[A-Z]",  # Singapore.
    r"(?:19|20)?\d\d[01]\d[0-3]\d[-+]\d{4}|\d{6}-[1-8]\d{6}",  # Sweden and South Korea.
    r"[0-3]\d[01]\d{3}(?:-\d{4}|[-A]\d{3}[A-Y\d])",  # Denmark and Finland.
)
_EXTENSION = r"(?:,? ?(?i:x|ext\.?|extension) ?\d{1,6})?"
_WEBHOOK = r"(?:hooks\.slack\.com/services|discord\.com/api/webhooks)/[\w/-]+"
_GLUED = "(?:[a-zA-Z]{2,12})?"  # A word with no space between it and the value is masked with it.
# A browser's version has the form of an IP address. Not any word will do: Java prints `hostname/10.0.0.1`.
_BROWSER_VERSION = (
    r"(?:(?:Headless)?Chrome|Chromium|CriOS|Edg(?:e|A|iOS)?|OPR|Vivaldi|Whale|[A-Z][a-zA-Z]*Browser|FBAV)"
    r"/\d+(?:\.\d+)+"
)
# So has a package's. It needs a sign of being one, and small numbers: `(10.0.0.1-50)` is a range of hosts.
_FOUR_NUMBERS = r"\d(?:\.\d\d?){3}"
_WITH_REVISION = rf"(?:{_FOUR_NUMBERS}|[1-9]?\d\.\d\d?\.\d{{1,5}})-\d\d?"
_DISTRIBUTION = r"(?:ubuntu|build|[+~](?:deb|bpo|b))\d{1,2}(?:[u.]\d{1,2}){0,3}"
_PACKAGE_VERSION = any_of(
    rf"(?i:version):? (?:to )?{_FOUR_NUMBERS}",
    rf"\((?:[<>=]{{1,2}} ?)?{_WITH_REVISION}\)",
    rf"(?:\d:|(?:amd64|arm64|i386) ){_WITH_REVISION}",
    rf"(?:\d:)?{_WITH_REVISION}{_DISTRIBUTION}",
)
_FORMS = (
    Kind("email", _EMAILS),
    Kind("secret", any_of(TOKEN.pattern, _WEBHOOK)),
    MAC,
    IP,
    IBAN,
    CARD._replace(pattern=f"{_GLUED}{CARD.pattern}{_GLUED}"),
    Kind("national_id", _NATIONAL_IDS),
    Kind("phone", any_of(PHONE.pattern + _EXTENSION, rf"{_GLUED}[2-9]\d\d[-.]\d{{3}}[-.]\d{{4}}{_GLUED}")),
    # So that no value starts inside one of these.
    Kind("", any_of(UUID.pattern, TIME.pattern, r"(?:19|20)\d\d-[01]\d-[0-3]\d", _BROWSER_VERSION)),
)

QUANTITY_WORDS = (
    "id|order|invoice|ticket|ref|reference|tracking|seq|sequence|ack|offset|count|total|amount|size|len|length"
    "|bytes|memory|time|timestamp|ts|duration|version|build|pid|block|blk"
)
"""A bare number after one of these is taken for no phone number."""

_MONTH_DAY, _HOUR_MINUTE = r"(?:0[1-9]|1[0-2])[0-3]\d", r"(?:[01]\d|2[0-3])[0-5]\d"
_REFERENCE_WORD = r"(?i:(?:order|invoice|ticket|tracking)(?: ?#| number| no\.?| id)|invoice)[ :#]{0,3}"
# Digits in these are no part of a guess.
_HARMLESS = (
    *(DATETIME, DATE, TIME, UUID, IP, MAC),
    Kind(
        "quantity", rf"""(?:[a-zA-Z]+(?:Id|ID|Time|Size)|(?i:{QUANTITY_WORDS}))["']?[ :=#_-]{{1,3}}\d{{7,}}"""
    ),
    Kind("reference", rf"{_REFERENCE_WORD}[1-9]\d*(?:-\d+)+"),
    Kind("parcel", r"(?i:tracking (?:number|no\.?|id)):? [1-9]\d{3}(?: \d{4}){4,}(?: \d\d)?"),
    Kind("vulnerability", r"(?i:cve)-(?:19|20)\d\d-\d{4,7}"),
    Kind("32-bit limit", "214748364[78]|429496729[56]"),
    Kind("amount", r"\$ ?\d+|\d+ ?(?i:bytes|ms|ns)"),
    Kind("compact time", rf"20[0-3]\d{_MONTH_DAY}[-_ ]?{_HOUR_MINUTE}(?:[0-5]\d)?"),
    Kind("short time", rf"\d\d{_MONTH_DAY} {_HOUR_MINUTE}[0-5]\d"),
    Kind("dotted time", rf"{DATE.pattern}[-_ ][0-2]\d[-.][0-5]\d[-.][0-5]\d(?:\.\d+)?"),
    Kind("version", r"(?i:version|ver\.?|v|build):? ?\d+(?:\.\d+)+"),
    Kind("package", _PACKAGE_VERSION),
    Kind("pages", r"(?i:pp\.?|pages) ?\d+ ?- ?\d+|ISBN:? [\d-]+"),
    Kind("status and size", r'HTTP/\d(?:\.\d)?"? \d{3} \d+'),
)
_DIGIT_WORD = "(?i:zero|oh|one|two|three|four|five|six|seven|eight|nine)"
_GUESSES = (
    Kind("card", r"\(?\d{4}(?:(?:[-._/]| {1,3}| - |\r?\n)\d{4}){3}"),  # Mistyped, so with no check digit.
    Kind("iban", r"[A-Z]{2}\d\d(?: [A-Z\d]{4})(?: \d{4}){2,6}(?: [A-Z\d]{1,4})?"),
    Kind("iban", r"IBAN[A-Z]{2}\d\d[A-Z\d]{11,30}"),
    Kind("ip", r"\(?(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)-){3}\d{1,3}"),  # As host names spell it.
    Kind("phone", rf"{_DIGIT_WORD}(?:[-, ]{{1,2}}{_DIGIT_WORD}){{6,}}"),
    Kind("digits", rf"\(?\+?\d(?:(?:[-./ ]| ?\(|\)[-. ]?| [-/] )?\d){{6,}}{_EXTENSION}"),
)
_LONG_WORDS = (Kind("secret", r"[a-zA-Z0-9][a-zA-Z0-9+/_-]{23,}={0,2}"),)

_DECIMAL, _VERSION = r"\d+\.\d+(?![-.]?\d)", r"(?:\d{1,3}\.\d|\d\.\d\d)\.\d+(?:\.\d+)?(?![.\d])"
_YEARS = r"(?:19|20)\d\d ?[-/ ] ?(?:19|20)\d\d$"
_TWO_NUMBERS = r"^(?:[1-9]\d{3} \d{5}|[1-5]\d{4} \d{4,5}|1\d{3} \d{4})$"
_NOT_PHONE = re.compile(rf"(?<![\d.]){any_of(_DECIMAL, _VERSION, _YEARS, _TWO_NUMBERS)}")
_BARE_PHONE = re.compile(r"(?<!\d)(?:0[1-9]\d{7,10}|00[1-9]\d{8,12}|[2-9]\d{8,11}|1[2-9]\d{9})(?!\d)")
_GROUPED_DIGITS = re.compile(r"(?<!\d)(?:\d{1,5}|0\d{5})(?:[-./ ()]{1,3}\d{2,9}(?!\d))+")
_SHORT_PHONE = re.compile(r"[2-9]\d\d(?:-\d{4}|-\d\d-\d\d| \d\d \d\d)|\+\d{3}[- ]\d{4}")
_WHOLE_PACKAGE_VERSION = re.compile(rf"(?<!\w){_PACKAGE_VERSION}(?!\.?\d)")
_VERSION_REACH = 24  # Characters on each side of the four numbers.
_HEX = re.compile("[a-f0-9]+")
_CASE_OR_DIGIT_CHANGE = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[a-zA-Z])")

_scanner_of = cache(Scanner)


def find_forms(texts: Sequence[str], codes: np.ndarray, bounds: np.ndarray) -> Iterator[tuple[int, Value]]:
    """Each value with the index of its text. They may overlap. `codes` and `bounds` are the texts, joined."""
    for index, start, end, label in _scan(_FORMS, codes, bounds):
        text = texts[index]
        if label and not _is_hex_id(label, text[start:end]) and not _is_version(label, text, start, end):
            yield index, _value(text, start, end, label, "form")

    remaining = _blank_out(codes, bounds, _scanner_of(_HARMLESS).scan_codes(codes, bounds))
    for index, start, end, label in _scan(_GUESSES, remaining, bounds):
        value = _value(texts[index], start, end, label, "guess")
        if label != "digits":
            yield index, value
        elif _could_be_phone(fold_text(value.text)):
            yield index, value._replace(label="phone")

    for index, start, end, label in _scan(_LONG_WORDS, codes, bounds):
        if _looks_random(text := texts[index][start:end]):
            yield index, Value(start, end, label, text, "guess")

    for index, start, end, label in _scan(GLUED_KINDS, codes, bounds):
        word = texts[index][start:end]
        if not _is_hex_id(label, word) and (inner := value_in_word(label, word)):
            yield index, _value(texts[index], start + inner[0], start + inner[1], label, "form")


def _is_hex_id(label: str, word: str) -> bool:
    """Of hex ids that start like an IBAN, 1 in 97 has right check digits. Few have its length too."""
    return label == "iban" and bool(_HEX.fullmatch(word)) and value_in_word(label, word) != (0, len(word))


def _is_version(label: str, text: str, start: int, end: int) -> bool:
    """Whether what has the form of an IP address lies inside a package's version."""
    if label != "ip" or text[start + 1] != ".":
        return False
    versions = _WHOLE_PACKAGE_VERSION.finditer(text, max(0, start - _VERSION_REACH), end + _VERSION_REACH)
    return any(version.start() <= start and end <= version.end() for version in versions)


def _value(text: str, start: int, end: int, label: str, evidence: Evidence) -> Value:
    if text[start] == "(" and text.count("(", start, end) > text.count(")", start, end):
        start += 1  # That parenthesis is around the value, and no part of it.
    return Value(start, end, label, text[start:end], evidence)


def _scan(
    kinds: tuple[Kind, ...], codes: np.ndarray, bounds: np.ndarray
) -> Iterator[tuple[int, int, int, str]]:
    records, starts, ends, numbers = (
        column.tolist() for column in _scanner_of(kinds).scan_codes(codes, bounds)
    )
    return zip(records, starts, ends, (kinds[number].name for number in numbers), strict=True)


def _blank_out(codes: np.ndarray, bounds: np.ndarray, matches: Matches) -> np.ndarray:
    """A copy in which the matches are punctuation."""
    lengths = matches.end - matches.start
    firsts = bounds[matches.record] + matches.start
    blanked = codes.copy()
    blanked[np.repeat(firsts - (lengths.cumsum() - lengths), lengths) + np.arange(lengths.sum())] = ord("|")
    return blanked


def _could_be_phone(digits: str) -> bool:
    """Whether a run of digits and separators holds a phone number as some country writes it at home."""
    digits = _NOT_PHONE.sub("|", digits)
    if _BARE_PHONE.search(digits) or _SHORT_PHONE.fullmatch(digits):
        return True
    return any(sum(map(str.isdigit, grouped)) >= 8 for grouped in _GROUPED_DIGITS.findall(digits))


def _looks_random(word: str) -> bool:
    """Random base 64 changes case, or to or from digits, at 4 places in 10. Names in code seldom reach 2."""
    if word.islower() or word.isupper():
        return False
    capitals = sum(map(str.isupper, word))
    return 5 * capitals >= len(word) and 4 * len(_CASE_OR_DIGIT_CHANGE.findall(word)) >= len(word)
