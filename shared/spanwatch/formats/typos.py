"""Labels and markers that look like slips of the hand."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from spanwatch.formats.labeled.markers import near_markers
from spanwatch.limits import MAX_LABEL_LENGTH, MAX_LABELS
from spanwatch.records import TrainingRecord, plain_label

_RARE_SHARE = 0.05  # A misspelling has at most this share of the spans of the label that was meant.
_SHORTEST = 4  # Shorter labels that differ in one letter, such as LOC and LOT, are usually two labels.


class TypoFinder:
    """Takes in labeled records, in memory that depends on the number of labels alone."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._near_markers: dict[str, str] = {}  # For each label, the first place where it is in one.

    def add(self, file: str, lines: Sequence[int], records: Sequence[TrainingRecord]) -> None:
        if len(self._counts) + len(self._near_markers) > 2 * MAX_LABELS:
            return
        self._counts.update([span.label for record in records for span in record.spans])
        for line, record in zip(lines, records, strict=True):
            if "]" in record.string and isinstance(record.string, str):
                for label in near_markers(record.string):
                    self._near_markers.setdefault(label, f"{file}, line {line}")

    def likely_typos(self) -> Iterator[str]:
        """A sentence about each."""
        yield from self._odd_labels()
        if links := sum(count for label, count in self._counts.items() if "://" in label):
            yield (
                f"a URL is the label of {links:,} of the spans; "
                "a Markdown link is read as a marker, unless you write \\[words\\](URL)"
            )
        for label, place in self._near_markers.items():
            if label in self._counts:
                yield f"{place}: `{label}` is in no marker, so it is learned as text; write [words]({label})"

    def _odd_labels(self) -> Iterator[str]:
        """Those that differ from a commoner one in case, punctuation or one letter."""
        counts: Counter[str] = Counter()
        for label, count in self._counts.most_common(MAX_LABELS):
            counts[plain_label(label)[:MAX_LABEL_LENGTH]] += count
        commoner: dict[str, list[str]] = defaultdict(list)  # By each way to drop at most one letter.
        for label, count in counts.most_common():
            shortened = _shortened(_folded(label))
            near = (other for key in shortened for other in commoner[key])
            meant = next((other for other in near if _is_slip(label, other, counts)), None)
            if meant is None:
                for key in shortened:
                    commoner[key].append(label)
            else:
                yield (
                    f"the label `{label}` ({count:,} of the spans) looks like `{meant}` ({counts[meant]:,}); "
                    "they are two labels unless you spell them alike"
                )


def _folded(label: str) -> str:
    return "".join(letter for letter in label.casefold() if letter not in " _-")


def _shortened(label: str) -> list[str]:
    """Two labels share one of these if a letter was dropped, added, changed or moved."""
    return [label, *(label[:at] + label[at + 1 :] for at in range(len(label)))]


def _is_slip(label: str, meant: str, counts: Counter[str]) -> bool:
    ours, theirs = _folded(label), _folded(meant)
    if ours == theirs:
        return len(ours) > 1
    has_same_digits = [*filter(str.isdigit, ours)] == [*filter(str.isdigit, theirs)]
    is_rare = counts[label] <= max(1, _RARE_SHARE * counts[meant])
    return len(theirs) >= _SHORTEST and has_same_digits and is_rare
