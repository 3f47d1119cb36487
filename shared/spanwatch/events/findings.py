"""An event of the last frame, put into words: its phrases, streams and examples."""

import math
from typing import Literal, NamedTuple

import numpy as np

from spanwatch.events.alerts import Example, Phrase, p_value
from spanwatch.events.averages import LONG
from spanwatch.events.clustering import MAX_PHRASE_WORDS, find_context, rank_documents
from spanwatch.events.generation import Generation
from spanwatch.events.memes import Meme
from spanwatch.events.muting import Muted
from spanwatch.events.quoting import MAX_EXAMPLE_CHARACTERS, example, quote
from spanwatch.events.significance import GRADUAL, SUDDEN, log_p_value
from spanwatch.events.stories import Marks
from spanwatch.events.words import digests_of, occurrences, split

MAX_PHRASES = 10
MAX_EXAMPLES = 3
_FILL_TO = 5  # Phrases, with context.
_CONTEXT_DOCUMENTS = 24  # A sample of this size stands for a larger event.
_LEAD_KEYS = 3
_FAINT_LIFT = 5
_NAME_LIFT = 25  # A phrase this many times over its expectation is particular to its story.
_AFFECTED = math.log(0.05)


class Finding(NamedTuple):
    """An alert, but for its ids and its frame."""

    kind: Literal["event", "change"]
    log_p: float
    since: int
    documents: int
    scope: Literal["global", "local"]
    streams: list[str]
    phrases: list[Phrase]
    examples: list[Example]
    marks: Marks
    words: list[np.ndarray]  # Of each phrase that is not context.


class Said:
    """The words that an alert's phrases have used, so that each further phrase adds something."""

    def __init__(self) -> None:
        self._words: set[int] = set()

    def adds(self, phrase: np.ndarray, is_context: bool = False) -> bool:
        """Whether half its words are new, or for context, more than half. If so, they are now used."""
        words = set(phrase[: 10 * MAX_PHRASE_WORDS].tolist())
        if 2 * len(words - self._words) < len(words) + is_context:
            return False
        self._words |= words
        return True


def quote_stored(g: Generation, position: int, length: int) -> tuple[str, Example]:
    """A phrase of any frame, and its document as an example."""
    number = int(g.document_starts.used.searchsorted(position, "right")) - 1
    document, at = g.document(number), position - g.document_starts.data[number]
    words = split([document.text])
    start, end = int(words.start[at]), int(words.end[at + min(length, MAX_PHRASE_WORDS) - 1])
    return quote(document.text, start, end, length > MAX_PHRASE_WORDS), example(
        document, start, g.options.redact
    )


def scope_of(
    g: Generation, affected: list[int], present: int
) -> tuple[Literal["global", "local"], list[str]]:
    """An event is global if it is in at least two streams and half of those present, or there is only one."""
    names = list(g.streams)
    is_global = len(names) == 1 or len(affected) >= max(2, present / 2)
    return "global" if is_global else "local", [name for row in affected if (name := names[row]) is not None]


def _sample(documents: np.ndarray) -> np.ndarray:
    return documents[:: max(math.ceil(len(documents) / _CONTEXT_DOCUMENTS), 1)].copy()


class Describer:
    def __init__(self, generation: Generation, correction: float, muted: Muted) -> None:
        self._g = g = generation
        self._words = g.frame.words
        self._correction = correction
        self._muted = muted
        self._first_document = int(g.frame_documents.data[g.frames - 1])
        # A gradual rise is counted from this frame on: two short half-lives ago.
        self._window = max(g.frames - math.ceil(2 * g.options.short_frames), 0)
        self._leaf_parent = g.phrases.tree.leaf_parent.data[g.phrases.frame_starts.data[g.frames - 1] :]

    def describe(self, event: list[Meme]) -> Finding:
        g, lead, said = self._g, event[0], Said()
        others = [
            meme for meme in event[1 : 10 * MAX_PHRASES] if not self._is_scrap(meme.position, meme.length)
        ]
        shown = [meme for meme in (lead, *others) if said.adds(self._words_of(meme))][:MAX_PHRASES]
        documents, best = rank_documents(
            np.concatenate([meme.documents for meme in event]), len(lead.documents), len(g.stream)
        )
        total, since = int(g.frame.copies[documents].sum()), g.frame.start
        phrases = [self.phrase(meme, gradual=lead.gradual) for meme in shown]
        examples = [self._example(number, lead) for number in best[:MAX_EXAMPLES].tolist()]
        earlier_mentions = []
        if lead.gradual:
            earlier, positions = self._earlier(lead)
            total += int((g.copy_starts.data[earlier + 1] - g.copy_starts.data[earlier]).sum())
            since = int(g.frame_times.data[self._window])
            earlier_mentions = self._mentions_in(earlier)
            wanted = positions[::-1][: MAX_EXAMPLES - len(examples)].tolist()
            examples += [quote_stored(g, position, lead.length)[1] for position in wanted]
        context = self._context(documents)
        if len(phrases) < _FILL_TO:
            phrases += self._context_phrases(context, said, _FILL_TO - len(phrases))
        mentions = digests_of(self._words.word, context[:, 0].copy(), context[:, 3].copy()).tolist()
        mentions += [key for meme in event if 2 * len(meme.documents) > len(documents) for key in meme.keys]
        is_rare = lead.observed >= _NAME_LIFT * lead.expected and not self._is_scrap(
            lead.position, lead.length
        )
        is_faint = not is_rare and (lead.gradual or lead.observed < _FAINT_LIFT * lead.expected)
        keys = [key for meme in event[:MAX_PHRASES] for key in meme.keys]
        marks = Marks(lead.keys[:_LEAD_KEYS], keys, is_rare, is_faint, mentions + earlier_mentions)
        words = [self._words_of(meme) for meme in shown]
        return Finding(
            "event", lead.log_p, since, total, *self._scope(event), phrases, examples, marks, words
        )

    def phrase(self, meme: Meme, gradual: bool) -> Phrase:
        """A gradual rise is counted over its window with `gradual`, and otherwise in this frame."""
        g, count, expected = self._g, meme.observed, meme.expected
        if meme.gradual:
            rate = expected / g.volumes[meme.stream, GRADUAL]
            count, expected = len(meme.documents), rate * g.volumes[meme.stream, SUDDEN]
            if gradual:
                streams = g.document_streams.used[g.frame_documents.data[self._window] :]
                count += len(self._earlier(meme)[0])
                expected = rate * (
                    len(streams) if meme.stream < 0 else np.count_nonzero(streams == meme.stream)
                )
        text = self._quote(meme.position, meme.length)
        return Phrase(text, round(count), round(float(expected), 2), p_value(meme.log_p), copies=meme.copies)

    def _words_of(self, meme: Meme) -> np.ndarray:
        return self._words.word[meme.position : meme.position + meme.length]

    def _is_scrap(self, position: int, length: int) -> bool:
        """Whether a phrase is one word too short to tell a reader anything, unlike "BP" or "503"."""
        if length > 1 or (size := self._words.end[position] - self._words.start[position]) > 3:
            return False
        text = self._quote(position, 1)
        return not ((size > 1 and text.isupper()) or (size > 2 and not text.isalpha()))

    def _quote(self, position: int, length: int) -> str:
        words = self._words
        text = self._g.frame.documents[words.first.searchsorted(position, "right") - 1].text
        start, end = words.start[position], words.end[position + min(length, MAX_PHRASE_WORDS) - 1]
        return quote(text, int(start), int(end), length > MAX_PHRASE_WORDS)

    def _earlier(self, meme: Meme) -> tuple[np.ndarray, np.ndarray]:
        """The documents of the window, before this frame, that hold a meme; and its position in each."""
        g, phrase = self._g, self._words_of(meme)
        text = g.phrases.tree.text.data if meme.stream < 0 else g.by_stream.tree.text.data
        first = g.frame_documents.data[self._window]
        bounds = g.document_starts.data[first : self._first_document + 1]
        found, positions = occurrences(text, bounds, phrase ^ g.tags[max(meme.stream, 0)])
        return found + first, positions

    def _example(self, number: int, meme: Meme) -> Example:
        document, words, at = self._g.frame.documents[number], self._words, 0
        if len(document.text) > MAX_EXAMPLE_CHARACTERS:
            _, positions = occurrences(words.word, words.first[number : number + 2], self._words_of(meme))
            at = int(words.start[positions[0]])
        return example(document, at, self._g.options.redact)

    def _context(self, documents: np.ndarray) -> np.ndarray:
        """`find_context` for documents of this frame."""
        index, words = self._g.phrases, self._words
        tree = (index.tree.nodes.data, index.tally.data, self._leaf_parent, words.word, words.first)
        return find_context(*tree, _sample(documents), self._g.volumes[-1, LONG], len(index.counts.node))

    def _mentions_in(self, documents: np.ndarray) -> list[int]:
        """The keys of the telling phrases that most of these earlier documents hold."""
        g, tree = self._g, self._g.phrases.tree
        arrays = (
            tree.nodes.data,
            g.phrases.tally.data,
            tree.leaf_parent.data,
            tree.text.used,
            g.document_starts.data,
        )
        context = find_context(*arrays, _sample(documents), g.volumes[-1, LONG], tree.nodes.size)
        return digests_of(tree.text.data, context[:, 0].copy(), context[:, 3].copy()).tolist()

    def _context_phrases(self, context: np.ndarray, said: Said, wanted: int) -> list[Phrase]:
        index = self._g.phrases
        ratio, phrases = float(index.ratios[0, SUDDEN]), []
        for position, length, node, _ in context.tolist():
            phrase = self._words.word[position : position + length]
            if (
                length
                and not self._is_scrap(position, length)
                and not self._muted.within(phrase)
                and said.adds(phrase, is_context=True)
            ):
                count, long = index.tally.data[node].item()[:2]
                log_p = log_p_value(float(count), long - count, ratio, self._g.by_stream.dispersion)
                expected = round(max(long - count, 0) * ratio, 2)
                text = self._quote(position, length)
                phrases.append(Phrase(text, count, expected, p_value(log_p + self._correction), context=True))
                if len(phrases) == wanted:
                    break
        return sorted(phrases, key=lambda phrase: phrase.p_value)

    def _scope(self, event: list[Meme]) -> tuple[Literal["global", "local"], list[str]]:
        """The streams in which the first phrase is up, the most surprising first."""
        g, lead = self._g, event[0]
        if len(g.streams) == 1:
            return scope_of(g, [0], 1)
        test = GRADUAL if lead.gradual else SUDDEN
        present = np.flatnonzero(g.volumes[:-1, test] >= 1)
        sums = g.by_stream.sums(
            self._words.word, np.array([lead.position]), np.array([lead.length]), g.tags[present]
        )
        log_p = {
            row: log_p_value(counts[test], counts[LONG] - counts[test], g.by_stream.ratios[row, test], 0.0)
            for row, counts in zip(present.tolist(), sums[0].tolist(), strict=True)
            if counts[test] >= 1
        }
        for meme in event:
            if meme.stream >= 0:
                log_p[meme.stream] = min(log_p.get(meme.stream, 0.0), meme.log_p - self._correction)
        ranked = sorted(log_p, key=log_p.__getitem__)
        return scope_of(g, [row for row in ranked if log_p[row] <= _AFFECTED] or ranked, len(present))
