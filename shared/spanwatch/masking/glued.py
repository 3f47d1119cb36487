"""Addresses and IBANs with letters right beside them, as in `from10.0.0.1port22`.

A scan finds only whole words, so it looks for the value with its letters, and Python then cuts those off.
"""

import re

from spanwatch.recognizers import Kind
from spanwatch.recognizers.alphabet import fold_text
from spanwatch.recognizers.kinds import IPV4, any_of

_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IR IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_IBAN_LENGTHS = {code: n for n, codes in _COUNTRIES_BY_IBAN_LENGTH.items() for code in codes.split()}

_LETTER, _HEX, _ANY = "[a-zA-Zé]", "[0-9a-fA-F]", "[a-zA-Z0-9]"
_WORD_AFTER = f"{_LETTER}[a-zA-Z0-9é]*"
# Public and local networks alone, since `Face::add` has the form of an address too.
_IPV6 = rf"(?:[23]\d{_HEX}{{2}}|[fF][c-eC-E]{_HEX}\d)(?:::?{_HEX}{{1,4}}){{2,7}}"
_MAC = f"{_HEX}{{2}}(?::{_HEX}{{2}}){{5}}"
_ADDRESSES = {"mac": _MAC, "ip": any_of(IPV4, _IPV6)}

GLUED_KINDS = (
    *(
        Kind(label, f"{_LETTER}+{form}(?:{_WORD_AFTER})?|{form}{_WORD_AFTER}")
        for label, form in _ADDRESSES.items()
    ),
    Kind("iban", rf"{_LETTER}{{2,}}\d\d(?:{_ANY}{{11,}}|(?:[- ]{_ANY}{{4}}){{2,7}}[- ]{_ANY}+)"),
)

_ADDRESS_IN_WORD = {label: re.compile(rf"(?<!\d){form}(?!\d)") for label, form in _ADDRESSES.items()}
_VERSION = re.compile(
    any_of(
        r"(?:v|ver|version|build)[\d.]+",
        r"[\d.]+(?:alpha|beta|rc|dev|pre|post|[ab]\d).*",
        r"\D*\d\.(?:\d+\.\d\.\d|\d\.\d+\.\d|\d\.\d\.\d+)(?!\d).*",  # Mostly single digits: jdk1.8.0.25.
    ),
    re.IGNORECASE,
)
_IBAN_START = re.compile(r"([a-zA-Z]{2})\d\d")


def value_in_word(label: str, word: str) -> tuple[int, int] | None:
    """Where the value is in a match of one of GLUED_KINDS, if it holds one."""
    word = fold_text(word)
    if label == "iban":
        return _iban_range(word)
    address = _ADDRESS_IN_WORD[label].search(word)
    return address.span() if address and not _VERSION.fullmatch(word) else None


def _iban_range(word: str) -> tuple[int, int] | None:
    """It has the length of its country's IBANs, and right check digits."""
    start = _IBAN_START.search(word)
    length = _IBAN_LENGTHS.get(start[1].upper()) if start else None
    if start is None or length is None:
        return None
    iban = re.match(rf"{_ANY}(?:[- ]?{_ANY}){{{length - 1}}}", word[start.start() :])
    if iban is None:
        return None
    plain = re.sub("[- ]", "", iban[0])
    digits = "".join(str(int(character, 36)) for character in plain[4:] + plain[:4])
    return (start.start(), start.start() + iban.end()) if int(digits) % 97 == 1 else None
