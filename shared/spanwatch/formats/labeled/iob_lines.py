"""IOB with a sentence to a line: `Oslo|B-place`, `Oslo/B-place`, or the tokens, a tab and the tags."""

import re
from collections.abc import Iterator
from functools import partial

from spanwatch.formats.items import Items, Request, each_or_reason, malformed
from spanwatch.formats.labeled import iob
from spanwatch.formats.stream import Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.codecs import Row
from spanwatch.parsing.parser import too_long
from spanwatch.records import TrainingRecord

_SEPARATORS = "\t|/:"
_INTENT = re.compile(r" <=> \S+\s*$")  # What sets for slot filling add to a line.
_SAMPLE_LINES = 50


def read(source: Source, request: Request) -> Iterator[Items]:
    separator, bare = None, False
    for numbers, lines in source.text_blocks():
        if separator is None:
            separator = separator_of(lines) or "|"
            sample = (_split(line[:10_000], separator)[1] for line in lines[:_SAMPLE_LINES])
            bare = iob.are_bare_tags(tag for tags in sample for tag in tags)
        yield Items(numbers, each_or_reason(partial(_record, request, separator, bare), lines))


def separator_of(lines: list[str]) -> str | None:
    """What stands between tokens and tags, if these lines are sentences that have them."""
    for separator in _SEPARATORS:
        sentences = [_split(line[:10_000], separator) for line in lines[:_SAMPLE_LINES]]
        tags = [tag for tokens, tags in sentences if len(tokens) == len(tags) and all(tokens) for tag in tags]
        words = sum(len(tokens) for tokens, _ in sentences)
        if 2 * sum(map(iob.is_tag, tags)) > words and words > 1.5 * len(sentences):
            return separator
    return None


def _split(line: str, separator: str) -> tuple[list[str], list[str]]:
    if separator == "\t":
        words, _, rest = line.partition("\t")
        tokens, tags = words.split(), rest.partition("\t")[0].split()
        if tokens[:1] == ["BOS"] and tokens[-1] == "EOS":  # ATIS, which has its intent for the last tag.
            return tokens[1:-1], tags[1:-1]
        return tokens, tags
    pairs = [
        word.rpartition(separator) for word in (_INTENT.sub("", line) if "<=>" in line else line).split()
    ]
    tokens = [pair[0] for pair in pairs]
    if separator == "|" and all("|" in token[1:] for token in tokens):  # spaCy's have a part of speech too.
        tokens = [token.rpartition("|")[0] for token in tokens]
    return tokens, [pair[2] for pair in pairs]


def _record(request: Request, separator: str, bare: bool, line: str) -> TrainingRecord | Row:
    if line.count(" ") > MAX_LENGTH:
        raise too_long()
    tokens, tags = _split(line, separator)
    if len(tokens) != len(tags):
        raise malformed(f"the line has {len(tokens):,} tokens and {len(tags):,} tags")
    try:
        if "" in tokens:
            raise ValueError(tokens.index(""))
        return request.labeled(" ".join(tokens), iob.spans_of(tokens, tags, bare))
    except ValueError as error:
        raise malformed(f"token {error.args[0] + 1} has no tag such as O, B-place or I-place") from None
