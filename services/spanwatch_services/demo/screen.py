"""The pieces of the demo's live display."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Group
from rich.panel import Panel
from rich.text import Text

_LEVELS = "▁▂▃▄▅▆▇█"
_NAME_WIDTH = 10
_FIGURE_WIDTH = 24
BORDER_WIDTH = 4


def _row(name: str, picture: Text, figure: str) -> Text:
    return Text.assemble((name.ljust(_NAME_WIDTH), "dim"), picture, "  ", (figure, "bold"))


def _room(width: int) -> int:
    return max(10, width - BORDER_WIDTH - _NAME_WIDTH - _FIGURE_WIDTH)


def gauge(name: str, fraction: float, figure: str, width: int) -> Text:
    filled = round(_room(width) * fraction)
    return _row(name, Text.assemble(("━" * filled, "blue"), ("─" * (_room(width) - filled), "dim")), figure)


def curve(
    name: str, points: Sequence[tuple[float, float]], figure: str, width: int, marked: Iterable[float] = ()
) -> Text:
    """A sparkline of (x, y) points, both from 0 to 1, in the order of x. It is red at each x in `marked`."""
    room = _room(width)

    def column(x: float) -> int:
        return min(int(x * room), room - 1)

    picture = Text()
    for x, y in {column(x): y for x, y in points}.items():
        picture.append(_LEVELS[round(y * (len(_LEVELS) - 1))] * (x + 1 - len(picture)), "green")
    picture.pad_right(room - len(picture))
    for x in map(column, marked):
        picture.stylize("red", x, x + 1)
    return _row(name, picture, figure)


def panel(
    title: str, head: Sequence[Text], lines: Sequence[Text], height: int, foot: Sequence[Text] = ()
) -> Panel:
    """`head`, as many of the last `lines` as fit, and `foot`. Nothing wraps, so nothing jumps."""
    room = max(0, height - 2 - len(head) - len(foot))
    body = [*list(lines)[::-1][:room][::-1], *[Text()] * (room - len(lines))]
    rows = [row.copy() for row in [*head, *body, *foot]]
    for row in rows:
        row.no_wrap, row.overflow = True, "ellipsis"
    return Panel(
        Group(*rows), box.ROUNDED, title=Text(title, "bold"), title_align="left", border_style="bright_black"
    )
