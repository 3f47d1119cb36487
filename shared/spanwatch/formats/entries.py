"""Log entries of several lines, such as a message and its stack trace."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from spanwatch.limits import MAX_LENGTH

PAUSE_SECONDS = 0.5
"""A program writes an entry at once, so after this long a pause in a pipe the last entry is whole."""

NumberedTexts = tuple[Sequence[int], list[str]]
Continuations = Callable[[str | None, list[str]], Iterable[int]]
"""Given the line before a run of lines, or None, and the run: which of its indexes continue an entry."""


def join_entries(
    blocks: Iterable[NumberedTexts],
    continuations: Continuations,
    has_paused: Callable[[float], bool] = lambda seconds: False,
) -> Iterator[NumberedTexts]:
    """From runs of numbered lines, runs of entries, each with the number of its first line.

    An entry is held until the next one starts or the input pauses (see `Source.has_paused`). A line starts
    an entry after all if none is held, or if it would take the entry past MAX_LENGTH characters.
    """
    held: list[str] = []  # The lines of the last entry.
    held_number = 0
    for numbers, lines in blocks:
        if not lines:
            continue
        continuing = {index + len(held) for index in continuations(held[-1] if held else None, lines)}
        continuing.update(range(1, len(held)))
        numbers, lines = [*[held_number] * len(held), *numbers], held + lines
        starts = _starts(lines, continuing)
        if has_paused(PAUSE_SECONDS):
            starts.append(len(lines))
            held = []
        else:
            held_number, held = numbers[starts[-1]], lines[starts[-1] :]
        if continuing:
            yield [numbers[at] for at in starts[:-1]], ["\n".join(lines[a:b]) for a, b in pairwise(starts)]
        else:
            yield numbers[: starts[-1]], lines[: starts[-1]]
    if held:
        yield [held_number], ["\n".join(held)]


def _starts(lines: list[str], continuing: set[int]) -> list[int]:
    if not continuing:
        return list(range(len(lines)))
    starts, length = [], 0
    for index, line in enumerate(lines):
        length += len(line) + 1
        if index == 0 or index not in continuing or length > MAX_LENGTH:
            starts.append(index)
            length = len(line)
    return starts
