"""An event of the last frame, put into words: its phrases, streams and examples."""

import math
from bisect import bisect
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import attrgetter
from typing import Literal

import msgspec
import numpy as np

from spanwatch.events.alerts import Example, Phrase, hundredths, p_value
from spanwatch.events.baselines.averages import LONG
from spanwatch.events.baselines.history import Generation
from spanwatch.events.grouping.clustering import MAX_PHRASE_WORDS, link_memes
from spanwatch.events.grouping.context import MAX_EXAMPLES, MAX_PHRASES, Corpus, find_earlier, study_events
from spanwatch.events.grouping.memes import Meme, Memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import Marks
from spanwatch.events.reporting.quoting import MAX_EXAMPLE_CHARACTERS, example, quote
from spanwatch.events.statistics.significance import GRADUAL, SUDDEN, log_p_value
from spanwatch.native.jit import typed_once
from spanwatch.suffix_tree.document_counts import LONGEST
from spanwatch.text.words import occurrences, split

_FILL_TO = 5  # Phrases, with context.
_SAID_WORDS = 10 * MAX_PHRASE_WORDS  # The rest of a phrase is not compared.
_LEAD_KEYS = 3
_FAINT_LIFT = 5
_NAME_LIFT = 25  # A phrase this many times over its expectation is particular to its story.
_AFFECTED = math.log(0.05)
_p_value = attrgetter("p_value")
_link_memes, _study_events, _find_earlier = map(typed_once, (link_memes, study_events, find_earlier))


class Account(msgspec.Struct, gc=False):
    """What an alert tells its reader."""

    since: int
    documents: int
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]
    examples: list[Example]
    words: Sequence[Sequence[int]]  # Of each phrase that is not context.


class Finding(msgspec.Struct, gc=False):
    """Enough to tell whether it raises an alert. Only one that does is put into words."""

    kind: Literal["event", "change"]
    log_p: float
    marks: Marks
    account: Callable[[], Account]


class Said(set[int]):
    """The words that an alert's phrases have used, so that each further phrase adds something."""

    def news(self, phrase: Sequence[int], is_context: bool = False) -> Collection[int]:
        """Its new words, if they are half of it, or for context, more than half."""
        if len(phrase) == 1:  # As most are.
            return () if phrase[0] in self else (phrase[0],)
        words = set(phrase[:_SAID_WORDS])
        new = words - self
        return new if 2 * len(new) >= len(words) + is_context else ()

    def adds(self, phrase: Sequence[int], is_context: bool = False) -> bool:
        """Whether it has `news`. If so, its words are now used."""
        self.update(new := self.news(phrase, is_context))
        return bool(new)


def quote_stored(g: Generation, position: int, length: int) -> tuple[str, Example]:
    """A phrase of any frame, and its document as an example."""
    number = int(g.ledger.starts.used.searchsorted(position, "right")) - 1
    document, at = g.ledger.document(number), position - g.ledger.starts.data[number]
    words = split([document.text])
    start, end = int(words.start[at]), int(words.end[at + min(length, MAX_PHRASE_WORDS) - 1])
    phrase = quote(document.text, start, end, length > MAX_PHRASE_WORDS)
    return phrase, example(document, start, g.options.redact)


def scope_of(
    g: Generation, affected: list[int], present: int
) -> tuple[Literal["global", "local"], list[str]]:
    """An event is global if it is in at least two streams and half of those present, or there is only one."""
    names = g.names
    is_global = len(names) == 1 or len(affected) >= max(2, present / 2)
    return "global" if is_global else "local", [name for row in affected if (name := names[row]) is not None]


def corpus_of(g: Generation, window: int) -> Corpus:
    """With a window that starts at this frame."""
    tree, ledger = g.phrases.tree, g.ledger
    return Corpus(
        tree.nodes.data,
        g.phrases.tally.data,
        tree.leaf_parent.data,
        tree.text.used,
        g.by_stream.tree.text.data,
        ledger.starts.data,
        ledger.copy_starts.data,
        ledger.frame_documents.data.item(window),
        ledger.streams.size - len(g.stream),
        g.volumes.item(-1, LONG),
    )


class Describer:
    def __init__(self, generation: Generation, correction: float, muted: Muted) -> None:
        self._g = g = generation
        self._words = words = g.frame.words
        self._correction = correction
        self._muted = muted
        # A gradual rise is counted from this frame on: two short half-lives ago.
        self._window = max(g.frames - math.ceil(2 * g.options.short_frames), 0)
        self._corpus = corpus_of(g, self._window)
        # Memory views give plain ints, several times as fast as arrays give theirs.
        self._word, self._start, self._end = words.word.data, words.start.data, words.end.data
        self._first, self._documents = words.first.data, g.frame.documents

    def findings(self, memes: Memes) -> list[Finding]:
        """One for each event that is not muted."""
        frame, arrays = self._g.frame, msgspec.structs.astuple(memes)
        leaders = _link_memes(*arrays, frame.copies)
        if self._muted:
            leaders[self._muted.silences(memes, frame)] = -1
        events: dict[int, list[Meme]] = {}
        for number, (leader, meme) in enumerate(zip(leaders.tolist(), memes.each(), strict=True)):
            if leader == number:
                events[leader] = [meme]
            elif leader in events:
                events[leader].append(meme)
        rows, hashes, context = _study_events(arrays, leaders, frame.copies, self._corpus)
        findings, hashes, at, told = [], hashes.tolist(), 0, 0
        for event, row in zip(events.values(), rows.tolist(), strict=True):
            total, keys_end, mentions_end, context_end, *typical = row
            marks = self._marks(event[0], hashes[at:keys_end], hashes[keys_end:mentions_end])
            account = partial(self._account, event, total, typical, context[told:context_end])
            findings.append(Finding("event", event[0].log_p, marks, account))
            at, told = mentions_end, context_end
        return findings

    def _marks(self, lead: Meme, keys: list[int], mentions: list[int]) -> Marks:
        is_rare = lead.observed >= _NAME_LIFT * lead.expected
        is_rare = is_rare and not self._is_scrap(lead.position, lead.length)
        is_faint = not is_rare and (lead.gradual or lead.observed < _FAINT_LIFT * lead.expected)
        return Marks(keys[: lead.key_high - lead.key_low][:_LEAD_KEYS], keys, is_rare, is_faint, mentions)

    def _account(self, event: list[Meme], total: int, typical: list[int], context: np.ndarray) -> Account:
        g, lead, said, since = self._g, event[0], Said(), self._g.frame.start
        phrases, words = [], []
        for meme in event[: 10 * MAX_PHRASES]:
            own = self._word[meme.position : meme.position + meme.length]
            if (new := said.news(own)) and (meme is lead or not self._is_scrap(meme.position, meme.length)):
                said.update(new)
                phrases.append(self.phrase(meme, lead.gradual))
                words.append(own)
                if len(phrases) == MAX_PHRASES:
                    break
        if len(phrases) < _FILL_TO and len(context):
            phrases += self._context_phrases(context, said, _FILL_TO - len(phrases))
        examples = self._examples(typical, lead)
        if lead.gradual:
            since = g.ledger.frame_times.data.item(self._window)
            if wanted := MAX_EXAMPLES - len(examples):
                positions = self._earlier(lead)[::-1][:wanted].tolist()
                examples += [quote_stored(g, position, lead.length)[1] for position in positions]
        return Account(since, total, *self._scope(event), phrases, examples, words)

    def phrase(self, meme: Meme, gradual: bool) -> Phrase:
        """A gradual rise is counted over its window with `gradual`, and otherwise in this frame."""
        g, count, expected = self._g, meme.observed, meme.expected
        if meme.gradual:
            rate = expected / g.volumes.item(meme.stream, GRADUAL)
            count, expected = meme.high - meme.low, rate * g.volumes.item(meme.stream, SUDDEN)
            if gradual:
                streams = g.ledger.streams.used[self._corpus.window :]
                count += len(self._earlier(meme))
                is_all = meme.stream < 0 or g.trees == 1
                expected = rate * (len(streams) if is_all else np.count_nonzero(streams == meme.stream))
        text = self._quote(meme.position, meme.length)
        return Phrase(text, round(count), hundredths(expected), p_value(meme.log_p), copies=meme.copies)

    def _is_scrap(self, position: int, length: int) -> bool:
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

    def _earlier(self, meme: Meme) -> np.ndarray:
        return _find_earlier(self._corpus, meme.position, meme.length, meme.stream)[1]

    def _examples(self, numbers: list[int], meme: Meme) -> list[Example]:
        words, redact, examples = self._words, self._g.options.redact, []
        for number in numbers:
            if number < 0:
                break
            document, at = self._documents[number], 0
            if len(document.text) > MAX_EXAMPLE_CHARACTERS:
                phrase = words.word[meme.position : meme.position + meme.length]
                at = self._start[occurrences(words.word, words.first[number : number + 2], phrase)[1][0]]
            examples.append(example(document, at, redact))
        return examples

    def _context_phrases(self, context: np.ndarray, said: Said, wanted: int) -> list[Phrase]:
        index = self._g.phrases
        ratio, phrases = index.ratios.item(0, SUDDEN), []
        for position, length, node in context.tolist():
            new = said.news(self._word[position : position + length], is_context=True)
            if not new or self._is_scrap(position, length):
                continue
            if not (self._muted and self._muted.within(self._words.word[position : position + length])):
                said.update(new)
                count, long = index.tally.data.item(node)[:2]
                log_p = log_p_value(float(count), long - count, ratio, self._g.by_stream.dispersion, 0.0)
                expected = hundredths(max(long - count, 0) * ratio)
                text = self._quote(position, length)
                phrases.append(Phrase(text, count, expected, p_value(log_p + self._correction), context=True))
                if len(phrases) == wanted:
                    break
        phrases.sort(key=_p_value)
        return phrases

    def _scope(self, event: list[Meme]) -> tuple[Literal["global", "local"], list[str]]:
        """The streams in which the first phrase is up, the most surprising first."""
        g, lead = self._g, event[0]
        if len(g.names) == 1:
            return scope_of(g, [0], 1)
        test = GRADUAL if lead.gradual else SUDDEN
        present = np.flatnonzero(g.volumes[:-1, test] >= 1)
        phrase = (self._words.word, np.array([lead.position]), np.array([min(lead.length, LONGEST)]))
        sums, ratios = g.by_stream.sums(*phrase, g.tags[present])[0].tolist(), g.by_stream.ratios
        log_p = {
            row: log_p_value(counts[test], counts[LONG] - counts[test], ratios[row, test], 0.0, 0.0)
            for row, counts in zip(present.tolist(), sums, strict=True)
            if counts[test] >= 1
        }
        for meme in event:
            if meme.stream >= 0:
                log_p[meme.stream] = min(log_p.get(meme.stream, 0.0), meme.log_p - self._correction)
        ranked = sorted(log_p, key=log_p.__getitem__)
        return scope_of(g, [row for row in ranked if log_p[row] <= _AFFECTED] or ranked, len(present))
