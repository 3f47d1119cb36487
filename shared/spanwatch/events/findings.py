"""An event of the last frame, put into words: its phrases, streams and examples."""

import math
from bisect import bisect
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from typing import Literal

import msgspec
import numpy as np

from spanwatch.events.alerts import Example, Phrase, hundredths, p_value
from spanwatch.events.averages import LONG
from spanwatch.events.clustering import MAX_PHRASE_WORDS, link_memes
from spanwatch.events.context import MAX_EXAMPLES, find_context, study_events
from spanwatch.events.counting import LONGEST
from spanwatch.events.generation import Generation
from spanwatch.events.memes import Meme, Memes
from spanwatch.events.muting import Muted
from spanwatch.events.quoting import MAX_EXAMPLE_CHARACTERS, example, quote
from spanwatch.events.significance import GRADUAL, SUDDEN, log_p_value
from spanwatch.events.stories import Marks
from spanwatch.events.words import occurrences, split

MAX_PHRASES = 10
_FILL_TO = 5  # Phrases, with context.
_LEAD_KEYS = 3
_FAINT_LIFT = 5
_NAME_LIFT = 25  # A phrase this many times over its expectation is particular to its story.
_AFFECTED = math.log(0.05)


class Account(msgspec.Struct, gc=False):
    """What an alert tells its reader."""

    since: int
    documents: int
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]
    examples: list[Example]
    words: list[list[int]]  # Of each phrase that is not context.


class Finding(msgspec.Struct, gc=False):
    """Enough to tell whether it raises an alert. Only one that does is put into words."""

    kind: Literal["event", "change"]
    log_p: float
    marks: Marks
    account: Callable[[], Account]


class Said:
    """The words that an alert's phrases have used, so that each further phrase adds something."""

    def __init__(self) -> None:
        self._words: set[int] = set()

    def adds(self, phrase: list[int], is_context: bool = False) -> bool:
        """Whether half its words are new, or for context, more than half. If so, they are now used."""
        words = set(phrase[: 10 * MAX_PHRASE_WORDS])
        if 2 * len(words - self._words) < len(words) + is_context:
            return False
        self._words |= words
        return True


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
    names = list(g.streams)
    is_global = len(names) == 1 or len(affected) >= max(2, present / 2)
    return "global" if is_global else "local", [name for row in affected if (name := names[row]) is not None]


class Describer:
    def __init__(self, generation: Generation, correction: float, muted: Muted) -> None:
        self._g = g = generation
        self._words = words = g.frame.words
        self._correction = correction
        self._muted, self._volume = muted, g.volumes.item(-1, LONG)
        # A gradual rise is counted from this frame on: two short half-lives ago.
        self._window = max(g.frames - math.ceil(2 * g.options.short_frames), 0)
        self._window_start = g.ledger.frame_documents.data.item(self._window)
        self._scans: dict[tuple[int, int, int], tuple[np.ndarray, np.ndarray]] = {}
        # Memory views give plain ints, several times as fast as arrays give theirs.
        self._start, self._end, self._first = words.start.data, words.end.data, words.first.data

    def findings(self, memes: Memes) -> Iterator[Finding]:
        """One for each event that is not muted."""
        frame, index, arrays = self._g.frame, self._g.phrases, msgspec.structs.astuple(memes)
        leaders = link_memes(*arrays, frame.copies)
        if self._muted:
            leaders[self._muted.silences(memes, frame)] = -1
        events: dict[int, list[Meme]] = {}
        for number, (leader, meme) in enumerate(zip(leaders.tolist(), memes.each(), strict=True)):
            if leader == number or leader in events:
                events.setdefault(leader, []).append(meme)
        tree, touched = self._tree(frame.words.word, frame.words.first), len(index.counts[0])
        rows, mentions, context = study_events(arrays, leaders, frame.copies, tree, self._volume, touched)
        mentioned = told = 0
        for event, row in zip(events.values(), rows.tolist(), strict=True):
            total, mentions_end, context_end, *typical = row
            marks = self._marks(event, memes.keys.data, mentions[mentioned:mentions_end].tolist())
            account = partial(self._account, event, total, typical, context[told:context_end])
            yield Finding("event", event[0].log_p, marks, account)
            mentioned, told = mentions_end, context_end

    def _marks(self, event: list[Meme], all_keys: memoryview, mentions: list[int]) -> Marks:
        lead = event[0]
        keys: list[int] = []
        for meme in event[:MAX_PHRASES]:
            keys += all_keys[meme.key_low : meme.key_high]
        if lead.gradual:
            mentions += self._mentions_in(self._earlier(lead)[0])
        is_rare = lead.observed >= _NAME_LIFT * lead.expected
        is_rare = is_rare and not self._is_scrap(lead.position, lead.length)
        is_faint = not is_rare and (lead.gradual or lead.observed < _FAINT_LIFT * lead.expected)
        return Marks(keys[: min(lead.key_high - lead.key_low, _LEAD_KEYS)], keys, is_rare, is_faint, mentions)

    def _account(self, event: list[Meme], total: int, typical: list[int], context: np.ndarray) -> Account:
        g, lead, said, since = self._g, event[0], Said(), self._g.frame.start
        phrases, words = [], []
        for meme in event[: 10 * MAX_PHRASES]:
            if meme is not lead and self._is_scrap(meme.position, meme.length):
                continue
            if said.adds(own := self._words_of(meme).tolist()):
                phrases.append(self.phrase(meme, lead.gradual))
                words.append(own)
                if len(phrases) == MAX_PHRASES:
                    break
        if len(phrases) < _FILL_TO:
            phrases += self._context_phrases(context, said, _FILL_TO - len(phrases))
        examples = [self._example(number, lead) for number in typical if number >= 0]
        if lead.gradual:
            earlier, positions = self._earlier(lead)
            copy_starts = g.ledger.copy_starts.data
            total += sum((copy_starts[1:][earlier] - copy_starts[earlier]).tolist())
            since = g.ledger.frame_times.data.item(self._window)
            wanted = positions[::-1][: MAX_EXAMPLES - len(examples)].tolist()
            examples += [quote_stored(g, position, lead.length)[1] for position in wanted]
        return Account(since, total, *self._scope(event), phrases, examples, words)

    def phrase(self, meme: Meme, gradual: bool) -> Phrase:
        """A gradual rise is counted over its window with `gradual`, and otherwise in this frame."""
        g, count, expected = self._g, meme.observed, meme.expected
        if meme.gradual:
            rate = expected / g.volumes.item(meme.stream, GRADUAL)
            count, expected = meme.high - meme.low, rate * g.volumes.item(meme.stream, SUDDEN)
            if gradual:
                streams = g.ledger.streams.used[self._window_start :]
                count += len(self._earlier(meme)[0])
                is_all = meme.stream < 0 or g.trees == 1
                expected = rate * (len(streams) if is_all else np.count_nonzero(streams == meme.stream))
        text = self._quote(meme.position, meme.length)
        return Phrase(text, round(count), hundredths(expected), p_value(meme.log_p), copies=meme.copies)

    def _words_of(self, meme: Meme) -> np.ndarray:
        return self._words.word[meme.position : meme.position + meme.length]

    def _is_scrap(self, position: int, length: int) -> bool:
        """Whether a phrase is one word too short to tell a reader anything, unlike "BP" or "503"."""
        if length > 1 or (size := self._end[position] - self._start[position]) > 3:
            return False
        if size < 2:
            return True
        text = self._quote(position, 1)
        return not (text.isupper() or (size > 2 and not text.isalpha()))

    def _quote(self, position: int, length: int) -> str:
        text = self._g.frame.documents[bisect(self._first, position) - 1].text
        end = self._end[position + min(length, MAX_PHRASE_WORDS) - 1]
        return quote(text, self._start[position], end, length > MAX_PHRASE_WORDS)

    def _earlier(self, meme: Meme) -> tuple[np.ndarray, np.ndarray]:
        """The documents of the window, before this frame, that hold a meme; and its position in each."""
        g, key = self._g, (meme.position, meme.length, meme.stream)
        if key not in self._scans:
            text, phrase = g.phrases.tree.text.data, self._words_of(meme)
            if meme.stream >= 0 and g.trees == 2:
                text, phrase = g.by_stream.tree.text.data, phrase ^ g.tags[meme.stream]
            bounds = g.ledger.starts.used[self._window_start : -len(g.stream)]
            found, positions = occurrences(text, bounds, phrase)
            self._scans[key] = found + self._window_start, positions
        return self._scans[key]

    def _example(self, number: int, meme: Meme) -> Example:
        document, words, at = self._g.frame.documents[number], self._words, 0
        if len(document.text) > MAX_EXAMPLE_CHARACTERS:
            _, positions = occurrences(words.word, words.first[number : number + 2], self._words_of(meme))
            at = self._start[positions[0]]
        return example(document, at, self._g.options.redact)

    def _mentions_in(self, documents: np.ndarray) -> list[int]:
        """The keys of the telling phrases that most of these earlier documents hold."""
        g = self._g
        tree = self._tree(g.phrases.tree.text.used, g.ledger.starts.data)
        return find_context(tree, documents, self._volume, g.phrases.tree.nodes.size)["key"].tolist()

    def _tree(self, word: np.ndarray, first: np.ndarray) -> tuple:
        """What `find_context` reads, for the documents whose words these are: the last ones added."""
        index = self._g.phrases
        return index.tree.nodes.data, index.tally.data, index.tree.leaf_parent.used[-len(word) :], word, first

    def _context_phrases(self, context: np.ndarray, said: Said, wanted: int) -> list[Phrase]:
        index = self._g.phrases
        ratio, phrases = index.ratios.item(0, SUDDEN), []
        for position, length, node in context.tolist():
            if self._is_scrap(position, length):
                continue
            own = self._words.word[position : position + length]
            if not (self._muted and self._muted.within(own)) and said.adds(own.tolist(), is_context=True):
                count, long = index.tally.data.item(node)[:2]
                log_p = log_p_value(float(count), long - count, ratio, self._g.by_stream.dispersion, 0.0)
                expected = hundredths(max(long - count, 0) * ratio)
                text = self._quote(position, length)
                phrases.append(Phrase(text, count, expected, p_value(log_p + self._correction), context=True))
                if len(phrases) == wanted:
                    break
        return sorted(phrases, key=attrgetter("p_value"))

    def _scope(self, event: list[Meme]) -> tuple[Literal["global", "local"], list[str]]:
        """The streams in which the first phrase is up, the most surprising first."""
        g, lead = self._g, event[0]
        if len(g.streams) == 1:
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
