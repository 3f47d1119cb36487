"""brat's standoff format: a text in NAME.txt, and its annotations in NAME.ann. Each pair is one record."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from spanwatch.errors import BadRecord, SpanwatchError
from spanwatch.formats.items import Items, LeftOut, Request
from spanwatch.formats.labeled.offsets import Annotation, in_code_points
from spanwatch.formats.stream import FilePath, Source
from spanwatch.limits import MAX_LENGTH
from spanwatch.parsing.parser import too_long
from spanwatch.records import Span

_ENTITY = re.compile(r"T\S*\t(\S+) (\d{1,9} \d{1,9}(?:;\d{1,9} \d{1,9})*)(?:\t(.*))?")
_OTHER_LINE = re.compile(r"[REAMN#*]\S*\t")  # Relations, events, attributes, normalizations and notes.


def annotation_files(paths: Iterable[FilePath]) -> Iterator[FilePath]:
    """The paths, with the annotations in place of a brat text or folder, and each of those once."""
    seen: set[Path] = set()
    for path in paths:
        name = os.fspath(path)
        if os.path.isdir(name):
            found = sorted(Path(name).rglob("*.ann"))
        elif name.endswith((".txt", ".ann")) and os.path.isfile(name[:-3] + "ann"):
            found = [Path(name[:-3] + "ann")]
        else:
            found = []
        yield from [each for each in found if each not in seen] if found else [path]
        seen.update(found)


def read(source: Source, request: Request) -> Iterator[Items]:
    annotations: list[Annotation] = []
    for numbers, lines in source.text_blocks():
        for number, line in zip(numbers, lines, strict=True):
            if entity := _ENTITY.fullmatch(line):
                annotations += _fragments(*entity.groups())
            elif not _OTHER_LINE.match(line):
                raise source.bad(number, "a brat annotation is an id, a tab, and `label start end`")
        if len(annotations) > MAX_LENGTH // 2:
            raise source.bad(numbers[-1], too_long())
    path = Path(source.name).with_suffix(".txt")
    try:
        if not annotations:
            raise LeftOut("not annotated in brat")
        yield Items([1], [request.labeled(*_aligned(_text(path, source.encoding), annotations), path.stem)])
    except BadRecord as error:
        yield Items([1], [error])


def _aligned(text: str, annotations: list[Annotation]) -> tuple[str, list[Span]]:
    """brat counts a byte-order mark, but an editor may have added one since."""
    plain = text.removeprefix("\ufeff")
    if plain != text and all(each.quote for each in annotations):
        with suppress(BadRecord):
            spans = in_code_points(text, annotations)
            return plain, [Span(max(span.start - 1, 0), span.end - 1, span.label) for span in spans]
    return plain, in_code_points(plain, annotations)


def _fragments(label: str, edges: str, quote: str | None) -> list[Annotation]:
    """Each part of a discontinuous annotation is a span. Its quote has the parts joined by spaces."""
    if ";" not in edges:
        first, last = edges.split()
        return [Annotation(int(first), int(last), label, quote)]
    fragments, at = [], 0
    for pair in edges.split(";"):
        start, end = map(int, pair.split())
        part = quote and quote[at : at + end - start]
        fragments.append(Annotation(start, end, label, part))
        at += end - start + 1
    return fragments


def _text(path: Path, encoding: str | None) -> str:
    try:
        with path.open(encoding=encoding or "utf-8", newline="") as file:
            text = file.read(MAX_LENGTH + 1)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else f"it is not {encoding or 'UTF-8'}"
        raise SpanwatchError(f"can't read {path}, the text of {path.with_suffix('.ann')}: {cause}") from None
    if len(text) > MAX_LENGTH:
        raise too_long()
    return text
