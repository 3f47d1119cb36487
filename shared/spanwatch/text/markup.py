"""Terminal color codes and HTML markup, which are not words."""

import html
import re

# ECMA-48: control sequences such as colors, commands such as links, and choices of character set.
# rsyslog writes the escape character as `#033`.
_ESCAPE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*+(?:\x07|\x1b\\)|[()][0-B])|#033\[[0-9;]*[mK]"
)

# Only the tags that format text. Any other name, as in `List<String>` or `<user>bob</user>`, may be content.
_NAMES = (
    "a abbr article b big blockquote body br caption center cite code col colgroup dd del div dl dt em "
    "figcaption figure font footer h1 h2 h3 h4 h5 h6 head header hr html i img ins li link meta nav o:p ol p "
    "pre s section small span strike strong sub sup table tbody td tfoot th thead tr tt u ul wbr"
).replace(" ", "|")
_ATTRIBUTE = r"""\s++[\w:-]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>]++))?+"""
_TAG = re.compile(
    rf"<(?:/?(?:{_NAMES})(?:{_ATTRIBUTE})*+\s*+/?>"
    r"|style\b[^<>]*+>(?:\s*+<!--)?[^<]*+</style>|!doctype[^<>]*+>|!--[^<]*?-->)",
    re.IGNORECASE,
)
# A lone `<b>` or `<table>` may be a placeholder. HTML also closes a tag, gives an attribute or breaks a line.
_SURELY_HTML = re.compile(
    rf"<(?:/(?:{_NAMES}|style)>|[bh]r\s*+/?>|(?:{_NAMES})\s++[\w:-]++=[\"'])", re.IGNORECASE
)
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z0-9]{1,30}|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});")


def blank_markup(text: str) -> str:
    """The text with a space for each character of markup, so that every offset still holds.

    An entity such as `&amp;` becomes its character and then spaces. The cost is linear in the text.
    """
    text = blank_color_codes(text)
    if "<" in text and _SURELY_HTML.search(text):
        text = _TAG.sub(_spaces, text)
    if "&" in text:
        text = _ENTITY.sub(_padded_character, text)
    return text


def blank_color_codes(text: str) -> str:
    return _ESCAPE.sub(_spaces, text) if "\x1b" in text or "#033" in text else text


def may_hold_markup(text: str) -> bool:
    """A quick test for a whole batch, joined: if it is false, `blank_markup` changes no part of the text."""
    return (
        "\x1b" in text
        or ("#" in text and "#033" in text)
        or ("<" in text and _SURELY_HTML.search(text) is not None)
        or ("&" in text and _ENTITY.search(text) is not None)
    )


def _spaces(match: re.Match[str]) -> str:
    return " " * len(match[0])


def _padded_character(match: re.Match[str]) -> str:
    entity = match[0]
    character = html.unescape(entity)
    if len(character) > 1:  # No entity after all, as in the query `?a=1&region;`.
        return entity
    return character.strip().ljust(len(entity))
