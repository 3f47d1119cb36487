"""An event of the last frame, put into words: its phrases, streams and examples."""

import math
from bisect import bisect
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from spanwatch.events.alerts import Example, Phrase, hundredths, p_value
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.volumes import ALL_STREAMS
from spanwatch.events.grouping.clustering import MAX_EXAMPLES, EventDocuments, event_documents, link_memes
from spanwatch.events.grouping.context import Corpus, find_context
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS, Meme, Memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import StoryKeys
from spanwatch.events.reporting.findings import MAX_PHRASES, AlertBody, Finding, Scope, ShownWords, scope_of
from spanwatch.events.reporting.quoting import MAX_EXAMPLE_CHARACTERS, example, quote, quote_stored
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN
from spanwatch.events.statistics.p_values import expected_count, log_p_value
from spanwatch.events.statistics.significance import COUNT, LONG, SHORT
from spanwatch.native.jit import typed_once
from spanwatch.suffix_tree.document_counts import MAX_COUNTED_WORDS
from spanwatch.text.words import Occurrences, occurrences

_FILL_TO = 5  # Phrases, with context.
_LEAD_KEYS = 3
_FAINT_LIFT = 5
_NAME_LIFT = 25  # A phrase this many times over its expectation is particular to its story.
_AFFECTED = math.log(0.05)
_p_value = attrgetter("p_value")
_link_memes, _event_documents, _find_context = map(typed_once, (link_memes, event_documents, find_context))


class _Event(NamedTuple):
    memes: list[Meme]  # The most significant first.
    own: EventDocuments  # In this frame.
    context: np.ndarray  # CONTEXT
    earlier: Occurrences | None  # Of the first meme, if it is a gradual rise.


def corpus_of(history: History) -> Corpus:
    index = history.all_streams
    return Corpus(
        nodes=index.tree.nodes.data,
        averages=index.averages.data,
        leaf_parent=index.tree.leaf_parent.data,
        word=index.tree.text.used,
        starts=history.store.starts.data,
        volume=history.volumes.sums.item(ALL_STREAMS, LONG),
    )


class Describer:
    def __init__(self, history: History, correction: float, muted: Muted) -> None:
        self._history = history
        self._words = words = history.frame.words
        self._correction = correction
        self._muted = muted
        self._corpus = corpus_of(history)
        now = history.frames - 1
        # The earlier frames over which a gradual rise is counted: two short half-lives.
        self._window = range(max(history.frames - math.ceil(2 * history.options.short_frames), 0), now)
        self._first_document = history.store.first_of_frame(now)
        self._first_position = history.store.starts.data.item(self._first_document)
        # Memory views give plain ints, several times as fast as arrays give theirs.
        self._word, self._start, self._end = words.word.data, words.start.data, words.end.data
        self._first, self._documents = words.first.data, history.frame.documents

    def findings(self, memes: Memes) -> list[Finding]:
        """One for each event that is not muted."""
        frame, each = self._history.frame, memes.each()
        leaders = _link_memes(memes, frame.copies)
        if self._muted:
            leaders[self._muted.silences(memes, frame)] = -1
        events: dict[int, list[int]] = {}
        for number, leader in enumerate(leaders.tolist()):
            if leader == number:
                events[leader] = [number]
            elif leader in events:
                events[leader].append(number)
        findings = []
        for first, members in events.items():
            own = _event_documents(memes, np.array(members), frame.copies)
            context = _find_context(self._corpus, own.documents + self._first_document)
            earlier = self._earlier(each[first]) if each[first].gradual else None
            event = _Event([each[number] for number in members], own, context, earlier)
            keys = self._story_keys(event, memes)
            findings.append(Finding("event", each[first].log_p, keys, partial(self._describe, event)))
        return findings

    def phrase(self, meme: Meme, gradual: bool) -> Phrase:
        """A gradual rise is counted over its window with `gradual`, and otherwise in this frame."""
        history, count, expected = self._history, meme.observed, meme.expected
        if meme.gradual:
            rate = expected / history.volumes.sums.item(meme.stream, SHORT)
            count, expected = meme.high - meme.low, rate * history.volumes.sums.item(meme.stream, COUNT)
            if gradual:
                streams = history.store.streams.used[history.store.first_of_frame(self._window.start) :]
                count += len(self._earlier(meme).texts)
                is_all = meme.stream == ALL_STREAMS or not history.pooled
                expected = rate * (len(streams) if is_all else np.count_nonzero(streams == meme.stream))
        text = self._quote(meme.position, meme.length)
        return Phrase(text, round(count), hundredths(expected), p_value(meme.log_p), copies=meme.copies)

    def _story_keys(self, event: _Event, memes: Memes) -> StoryKeys:
        lead = event.memes[0]
        keys = [key for meme in event.memes[:MAX_PHRASES] for key in memes.keys_of(meme)]
        mentions = list(filter(None, event.context["key"].tolist()))
        for meme in event.memes:
            if 2 * (meme.high - meme.low) > len(event.own.documents):
                mentions += memes.keys_of(meme)
        if event.earlier:
            mentions += filter(None, _find_context(self._corpus, event.earlier.texts)["key"].tolist())
        is_rare = lead.observed >= _NAME_LIFT * lead.expected
        is_rare = is_rare and not self._is_too_short(lead.position, lead.length)
        is_faint = not is_rare and (lead.gradual or lead.observed < _FAINT_LIFT * lead.expected)
        return StoryKeys(memes.keys_of(lead)[:_LEAD_KEYS], keys, is_rare, is_faint, mentions)

    def _describe(self, event: _Event) -> AlertBody:
        history, lead, shown = self._history, event.memes[0], ShownWords()
        phrases, words = [], []
        for meme in event.memes[: 10 * MAX_PHRASES]:
            own = self._word[meme.position : meme.position + meme.length]
            new = shown.new_in(own)
            if new and (meme is lead or not self._is_too_short(meme.position, meme.length)):
                shown.update(new)
                phrases.append(self.phrase(meme, lead.gradual))
                words.append(own.tolist())
                if len(phrases) == MAX_PHRASES:
                    break
        if len(phrases) < _FILL_TO and len(event.context):
            phrases += self._context_phrases(event.context, shown, _FILL_TO - len(phrases))
        examples = self._examples(event.own.typical.tolist(), lead)
        since, documents = history.frame.start, event.own.copies
        if event.earlier:
            since = history.store.time_of_frame(self._window.start)
            documents += history.store.count_copies(event.earlier.texts)
            latest = event.earlier.positions[::-1][: MAX_EXAMPLES - len(examples)].tolist()
            examples += [quote_stored(history, position, lead.length).example for position in latest]
        return AlertBody(since, documents, self._scope(event.memes), phrases, examples, words)

    def _is_too_short(self, position: int, length: int) -> bool:
        """Whether a phrase is one word too short to tell a reader anything, unlike "BP" or "503"."""
        if length > 1 or (size := self._end[position] - self._start[position]) > 3:
            return False
        if size < 2:
            return True
        text = self._quote(position, 1)
        return not (text.isupper() or (size > 2 and not text.isalpha()))

    def _quote(self, position: int, length: int) -> str:
        text, cut = self._documents[bisect(self._first, position) - 1].text, length > MAX_PHRASE_WORDS
        end = self._end[position + (MAX_PHRASE_WORDS if cut else length) - 1]
        return quote(text, self._start[position], end, cut)

    def _earlier(self, meme: Meme) -> Occurrences:
        position, in_its_stream = self._first_position + meme.position, meme.stream != ALL_STREAMS
        return self._history.find(position, meme.length, self._window, in_its_stream)

    def _examples(self, numbers: list[int], meme: Meme) -> list[Example]:
        words, examples = self._words, []
        for number in numbers:
            document, at = self._documents[number], 0
            if len(document.text) > MAX_EXAMPLE_CHARACTERS:
                phrase = words.word[meme.position : meme.position + meme.length]
                found = occurrences(words.word, words.first[number : number + 2], phrase)
                at = self._start[found.positions[0]]
            examples.append(example(document, at))
        return examples

    def _context_phrases(self, context: np.ndarray, shown: ShownWords, wanted: int) -> list[Phrase]:
        index, phrases = self._history.all_streams, []
        ratio, dispersion = index.ratios.item(0, SUDDEN), self._history.by_stream.dispersion
        whole = context.compress(context["length"] > 0)
        positions = (whole["position"] - self._first_position).tolist()
        for position, length, node in zip(positions, whole["length"].tolist(), whole["node"], strict=True):
            new = shown.new_in(self._word[position : position + length], is_context=True)
            if not new or self._is_too_short(position, length):
                continue
            if self._muted and self._muted.within(self._words.word[position : position + length]):
                continue
            shown.update(new)
            averages = index.averages.data[node]
            count, long = float(averages["count"]), float(averages["long"])
            log_p = log_p_value(count, long - count, ratio, dispersion, 0.0) + self._correction
            expected = hundredths(expected_count(long, count, ratio))
            text = self._quote(position, length)
            phrases.append(Phrase(text, int(count), expected, p_value(log_p), context=True))
            if len(phrases) == wanted:
                break
        phrases.sort(key=_p_value)
        return phrases

    def _scope(self, memes: list[Meme]) -> Scope:
        """The streams in which the first phrase is up, the most surprising first."""
        history, lead, streams = self._history, memes[0], self._history.streams
        if len(streams) == 1:
            return scope_of(streams.names, 1, 1)
        test, ratios = GRADUAL if lead.gradual else SUDDEN, history.by_stream.ratios
        present = np.flatnonzero(history.volumes.sums[:-1, test] >= 1)
        start, length = np.array([lead.position]), np.array([min(lead.length, MAX_COUNTED_WORDS)])
        sums = history.by_stream.sums(self._words.word, start, length, streams.tags[present])[0].tolist()
        log_p = {
            stream: log_p_value(counts[test], counts[LONG] - counts[test], ratios[stream, test], 0.0, 0.0)
            for stream, counts in zip(present.tolist(), sums, strict=True)
            if counts[test] >= 1
        }
        for meme in memes:
            if meme.stream != ALL_STREAMS:
                log_p[meme.stream] = min(log_p.get(meme.stream, 0.0), meme.log_p - self._correction)
        ranked = sorted(log_p, key=log_p.__getitem__)
        affected = [stream for stream in ranked if log_p[stream] <= _AFFECTED] or ranked
        return scope_of([streams.names[stream] for stream in affected], len(present), len(streams))
