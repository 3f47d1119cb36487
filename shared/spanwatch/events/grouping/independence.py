"""A meme needs enough documents that were written independently. One author's thread is one document."""

import math
from collections.abc import Iterable

import numpy as np

from spanwatch.events.baselines.history import History
from spanwatch.events.grouping.memes import Meme, Memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN
from spanwatch.events.statistics.p_values import log_p_value
from spanwatch.events.statistics.significance import MIN_AUTHORS
from spanwatch.records import Document

_SAMPLE = 100  # Earlier documents, the latest, whose authors stand for those of all.


def share_of_authors(documents: Iterable[Document]) -> float:
    """The number of authors over that of the documents. A document with none has one of its own."""
    authors = [document.author for document in documents]
    return (len(set(authors) - {None}) + authors.count(None)) / len(authors)


def independent_memes(memes: Memes, history: History, muted: Muted) -> Memes:
    """Those that are still significant when each author counts once, and muted documents not at all.

    A gradual rise must also be going on.
    """
    has_authors = any(document.author for document in history.frame.documents)
    is_kept = []
    for meme in memes.each():
        count, share = meme.observed, 1.0
        if meme.gradual and _has_died_down(meme, memes, history):
            is_kept.append(False)
            continue
        if meme.gradual and (has_authors or muted or count < MIN_AUTHORS):
            count, share = _count_over_window(meme, memes, history, muted)
        elif has_authors:
            share = share_of_authors(_present(meme, memes, history))
        is_enough = round(count * share) >= MIN_AUTHORS
        is_kept.append(is_enough and (share == 1 or _is_still_significant(meme, share, history)))
    return memes if all(is_kept) else memes._replace(table=memes.table.compress(is_kept))


def _has_died_down(meme: Meme, memes: Memes, history: History) -> bool:
    """Whether a gradual rise is only what is left of a burst: of late, it has had under half its rate."""
    window, store, options = history.window, history.store, history.options
    lately = options.recovery_time // options.frame
    if 3 * lately > len(window):  # With such long frames, the last one alone shows that.
        return False
    words = history.frame.words.word[meme.position : meme.position + meme.length]
    earlier = history.find(words, window, meme.stream).texts
    recent = earlier[earlier >= store.first_of_frame(window.stop - lately)]
    present = int(history.frame.copies[memes.documents_of(meme)].sum())
    return 2 * (store.count_copies(recent) + present) * len(window) < store.count_copies(earlier) * lately


def _present(meme: Meme, memes: Memes, history: History) -> list[Document]:
    frame, documents = history.frame, memes.documents_of(meme)
    return frame.copies_of(documents) if meme.copies else [frame.documents[n] for n in documents.tolist()]


def _count_over_window(meme: Meme, memes: Memes, history: History, muted: Muted) -> tuple[int, float]:
    """A gradual rise's documents, and the share of them that counts."""
    words, store = history.frame.words.word[meme.position : meme.position + meme.length], history.store
    earlier, present = history.find(words, history.window, meme.stream).texts, _present(meme, memes, history)
    count = len(present) + (store.count_copies(earlier) if meme.copies else len(earlier))
    share = share_of_authors([*present, *map(store.document, earlier[-_SAMPLE:].tolist())])
    if muted:
        share *= 1 - np.count_nonzero(muted.explained(earlier, words)) / (len(earlier) + len(present))
    return count, share


def _is_still_significant(meme: Meme, share: float, history: History) -> bool:
    ratios = history.volumes.copy_ratios if meme.copies else history.volumes.ratios
    ratio = max(ratios.item(meme.stream, GRADUAL if meme.gradual else SUDDEN), 1e-9)
    before, after = (
        log_p_value(count, meme.expected / ratio, ratio, history.by_stream.dispersion, 0.0)
        for count in (meme.observed, meme.observed * share)
    )
    return bool(meme.log_p + after - before <= math.log(history.options.false_alerts))
