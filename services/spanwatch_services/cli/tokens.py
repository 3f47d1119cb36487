"""What the commands that train share: choosing between words and characters."""

from collections.abc import Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from spanwatch.errors import SpanwatchError
from spanwatch_services.terminal import display

if TYPE_CHECKING:
    from spanwatch.formats import FileBatch
    from spanwatch.records import TrainingRecord

_PROBED_RECORDS = 200
_PROBED_BATCHES = 64  # The most that are held in memory while no record has a span.


def choose_tokens(batches: Iterable["FileBatch"], asked: str | None) -> tuple[Any, Iterable["FileBatch"]]:
    """Unless `tokens` was set, tries words on the first records. Returns `tokens` and all the batches."""
    from spanwatch.formats.labeled.offsets import look_shifted
    from spanwatch.labeling.structure.gold_spans import fit_words

    if asked:
        return asked, batches
    batches = iter(batches)
    held: list[FileBatch] = []
    sample: list[TrainingRecord] = []
    for batch in batches:
        held.append(batch)
        sample += [record for record in batch.records if record.spans and not record.retract]
        if sample or len(held) == _PROBED_BATCHES:
            break
    if fit_words(sample[:_PROBED_RECORDS]):
        return "words", chain(held, batches)
    if look_shifted(sample[:_PROBED_RECORDS]):
        raise SpanwatchError(
            "most spans begin or end inside a word, so their offsets look shifted: they count characters from"
            " 0, and `end` is the first one after the span; if they are right, give --tokens chars"
        )
    display.note("most spans begin or end inside a word, so each character is a symbol (--tokens chars)")
    return "chars", chain(held, batches)
