"""The tests of a history's last frame: over all streams, in each stream, and of each whole text's copies."""

import math

import numpy as np

from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.index import IndexKind, PhraseIndex
from spanwatch.events.baselines.volumes import ALL_STREAMS
from spanwatch.events.grouping.explaining import unexplained_phrases, unexplained_texts
from spanwatch.events.grouping.memes import Memes, make_memes, merge_memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.long_term.routines import Routines
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN, multiple_test_corrections
from spanwatch.events.statistics.significance import Criteria, ranked, retest_across_streams
from spanwatch.native.jit import typed_once

MAX_NODES = 50_000  # Of one index in one frame; the most significant are kept.
_POOLED_AT_ONCE = 200_000  # Phrases times streams.
_POOLING_SLACK = math.log(100)  # Streams' own rates can make a phrase this much more surprising.
_ROUTINE_SLACK = math.log(20)  # A routine is learned even from the days on which it falls a little short.
_MIN_LIFT, _MIN_RISE = 2.0, 1.5  # Over what its share predicts, and over its usual count in a frame.
_make_memes, _retest_across_streams = map(typed_once, (make_memes, retest_across_streams))


class Surges:
    def __init__(self, history: History, muted: Muted) -> None:
        self._history, self._muted, options = history, muted, history.options
        self.corrections = multiple_test_corrections(
            history.tests, options.false_alerts, options.gradual_share
        )
        # A phrase must also be up by the clock: a heartbeat's share rises whenever all else is quiet.
        steady_ratio = history.volumes.clock.steady_ratio
        self._least_sizes = _MIN_LIFT, (_MIN_RISE * steady_ratio(SUDDEN), _MIN_RISE * steady_ratio(GRADUAL))

    def memes(self, log_threshold: float, routines: Routines | None = None) -> Memes | None:
        """Those that are not muted and whose corrected log p is at most the threshold, if there are any.

        With `routines`, those that are only a little up, or that a routine or a date explains, are left out
        too, and the routines learn.
        """
        parts, history, wider = [], self._history, log_threshold + (_ROUTINE_SLACK if routines else 0.0)
        for index in history.indexes:
            if not len(found := self._significant(index, wider, must_be_large=routines is not None)):
                continue
            if index.kind is IndexKind.WHOLE_TEXTS:
                found = self._in_words(found)
            if routines:
                unexplained = (
                    unexplained_texts if index.kind is IndexKind.WHOLE_TEXTS else unexplained_phrases
                )
                found = unexplained(found, history.frame, routines)
                found = found[: found["log_p"].searchsorted(log_threshold, "right")]
            if len(found) and self._muted:
                found = self._muted.unmuted(found, index)
            if len(found):
                parts.append(self._memes_of(index, found))
        return merge_memes(parts) if parts else None

    def _significant(self, index: PhraseIndex, log_threshold: float, must_be_large: bool) -> np.ndarray:
        history, corrections = self._history, self.corrections.by_stratum
        scale, sizes = history.options.effective_count_scale, self._least_sizes if must_be_large else ()
        if index.kind is not IndexKind.POOLED:
            found = index.surges(Criteria(corrections, index.dispersion, scale, log_threshold, *sizes))
            return found[:MAX_NODES]
        dispersion = history.by_stream.dispersion
        if not len(
            found := index.surges(Criteria(corrections, dispersion, scale, log_threshold + _POOLING_SLACK))
        ):
            return found
        return self._retest(
            found[:MAX_NODES], Criteria(corrections, dispersion, scale, log_threshold, *sizes)
        )

    def _retest(self, found: np.ndarray, criteria: Criteria) -> np.ndarray:
        """Test again what stood out over all streams together, now against each stream's own rate."""
        history, index = self._history, self._history.by_stream
        (streams,) = (index.ratios[:, SUDDEN] + index.ratios[:, GRADUAL]).nonzero()
        ratios, volumes = index.ratios.take(streams, 0), history.volumes.sums.take(streams, 0)
        kept, step, tags = [], max(1, _POOLED_AT_ONCE // max(len(streams), 1)), history.streams.tags[streams]
        for at in range(0, len(found), step):
            part = found[at : at + step]
            starts, lengths = part["position"].astype(np.int64), part["shortest"].astype(np.int64)
            sums = index.sums(history.frame.words.word, starts, lengths, tags)
            kept.append(part[: _retest_across_streams(part, sums, ratios, volumes, criteria)])
        return ranked(kept[0] if len(kept) == 1 else np.concatenate(kept, dtype=found.dtype))

    def _in_words(self, found: np.ndarray) -> np.ndarray:
        """Whole texts, as phrases in the frame's words. In their index a copy is a word and an end."""
        frame = self._history.frame
        documents = frame.copies.cumsum().searchsorted(found["position"] // 2, "right")
        found["position"] = frame.words.first[documents]
        found["length"] = found["shortest"] = frame.words.first[documents + 1] - found["position"] - 1
        return found

    def _memes_of(self, index: PhraseIndex, found: np.ndarray) -> Memes:
        history, frame = self._history, self._history.frame
        document_of = np.arange(len(frame.documents))
        if index.kind is IndexKind.WHOLE_TEXTS:
            document_of = document_of.repeat(frame.copies)
        memes = _make_memes(index.tree.nodes.data, index.counts, found, frame.words.word, document_of)
        memes.table["copies"] = index.kind is IndexKind.WHOLE_TEXTS
        if index.kind is IndexKind.POOLED:
            memes.table["stream"] = ALL_STREAMS
        else:
            memes.table["stream"] = history.stream[memes.documents[memes.table["low"]]]
        return memes
