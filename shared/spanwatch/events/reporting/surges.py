"""An event of the last frame, put into words: its phrases, streams and examples."""

import math
import re
from bisect import bisect
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spanwatch.events.alerts import Example, Phrase, hundredths, p_value
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.volumes import ALL_STREAMS
from spanwatch.events.frames.wording import Severity, severity_of, template_of
from spanwatch.events.grouping.clustering import MAX_EXAMPLES, EventDocuments, event_documents, link_memes
from spanwatch.events.grouping.context import Corpus, find_context
from spanwatch.events.grouping.memes import MAX_PHRASE_WORDS, Meme, Memes
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import RecoveryCheck, StoryKeys
from spanwatch.events.keys import make_key
from spanwatch.events.reporting.findings import (
    MAX_PHRASES,
    AlertBody,
    Finding,
    Scope,
    ShownWords,
    Subject,
    scope_of,
)
from spanwatch.events.reporting.quoting import (
    MAX_EXAMPLE_CHARACTERS,
    example,
    one_line,
    quote,
    stored_example,
)
from spanwatch.events.reporting.titles import is_plain_word, is_weak_title, without_handles
from spanwatch.events.statistics.correction import GRADUAL, SUDDEN
from spanwatch.events.statistics.p_values import expected_count, log_p_value
from spanwatch.events.statistics.significance import COUNT, LONG, SHORT
from spanwatch.native.jit import typed_once
from spanwatch.suffix_tree.document_counts import MAX_COUNTED_WORDS
from spanwatch.text.words import Occurrences, occurrences

_FILL_TO = 5  # Phrases, with context.
_LEAD_KEYS = 3
_QUOTED_WORDS = 24  # Of a document that stands as a title.
_TRACE = re.compile(r'\n\s+(?:at |File ")')
_FEW_DOCUMENTS = 10
_RECOVERY_DOCUMENTS = 24
_MAX_COMPARED = 50  # Documents, whose streams stand for those of all.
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


class _Choice(NamedTuple):
    phrase: Phrase
    position: int
    length: int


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
        self._first_document = history.store.first_of_frame(history.frames - 1)
        self._first_position = history.store.starts.data.item(self._first_document)
        # Memory views give plain ints, several times as fast as arrays give theirs.
        self._word, self._start, self._end = words.word.data, words.start.data, words.end.data
        self._first, self._documents = words.first.data, history.frame.documents

    def findings(self, memes: Memes) -> list[Finding]:
        """One for each event that has something to say."""
        frame, each = self._history.frame, memes.each()
        events: dict[int, list[int]] = {}
        for number, leader in enumerate(_link_memes(memes, frame.copies).tolist()):
            events.setdefault(leader, []).append(number)
        findings = []
        for first, members in events.items():
            own = _event_documents(memes, np.array(members), frame.copies)
            context = _find_context(self._corpus, own.documents + self._first_document)
            earlier = self._earlier(each[first]) if each[first].gradual else None
            event = _Event([each[number] for number in members], own, context, earlier)
            if not self._is_stray_word(event):
                keys, describe = self._story_keys(event, memes), partial(self._describe, event)
                findings.append(Finding("event", each[first].log_p, keys, describe, own.documents))
        return findings

    def phrase(self, meme: Meme, gradual: bool) -> Phrase:
        """A gradual rise is counted over its window with `gradual`, and otherwise in this frame."""
        history, count, expected = self._history, meme.observed, meme.expected
        if meme.gradual and meme.copies:
            count = history.frame.copies.item(bisect(self._first, meme.position) - 1)
            count += history.store.count_copies(self._earlier(meme).texts) if gradual else 0
            expected *= count / meme.observed
        elif meme.gradual:
            rate = expected / history.volumes.sums.item(meme.stream, SHORT)
            count, expected = meme.high - meme.low, rate * history.volumes.sums.item(meme.stream, COUNT)
            if gradual:
                streams = history.store.streams.used[history.store.first_of_frame(history.window.start) :]
                count += len(self._earlier(meme).texts)
                is_all = meme.stream == ALL_STREAMS or not history.pooled
                expected = rate * (len(streams) if is_all else np.count_nonzero(streams == meme.stream))
        text, document = self._quote(meme.position, meme.length), bisect(self._first, meme.position) - 1
        if meme.copies and (template := template_of(self._documents[document])):
            text = one_line(template)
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
        history, typical = self._history, event.own.typical.tolist()
        templates = [self._words.digest.item(n) for n in typical[:1] if template_of(self._documents[n])]
        is_error = all(severity_of(self._documents[n].level) == Severity.ERROR for n in typical)
        streams = {self._documents[n].stream: None for n in event.own.documents[:_MAX_COMPARED].tolist()}
        return StoryKeys(
            lead=memes.keys_of(lead)[:_LEAD_KEYS] + templates,
            keys=keys,
            since=history.frame.start,
            is_rare=is_rare,
            is_faint=is_faint,
            mentions=mentions,
            symptom="error" if is_error else None,
            streams=list(map(make_key, streams)),
            documents=event.own.copies * (1 - lead.expected / lead.observed),
            check=self._recovery_check(lead),
        )

    def _recovery_check(self, lead: Meme) -> RecoveryCheck:
        """It is still up at a fifth of its excess, and over once two dozen more should have come."""
        history = self._history
        frames = history.volumes.clock.short_frames if lead.gradual else 1
        count, usual = lead.observed / frames, lead.expected / frames
        return RecoveryCheck(
            words=self._word[lead.position : lead.position + min(lead.length, MAX_PHRASE_WORDS)].tolist(),
            stream=None if lead.stream == ALL_STREAMS else make_key(history.streams.names[lead.stream]),
            count=max(usual + (count - usual) / 5, 1.5 * usual),
            patience=history.options.frame * _RECOVERY_DOCUMENTS / count,
        )

    def _is_stray_word(self, event: _Event) -> bool:
        """Whether a few documents share only handles or one everyday word, which tells a reader nothing."""
        lead = event.memes[0]
        if lead.copies:
            return not without_handles(self._quote(lead.position, lead.length))
        if lead.observed >= _FEW_DOCUMENTS:
            return False
        phrases = [(meme.position, meme.length) for meme in event.memes]
        phrases += [(position, length) for position, length, _ in self._context_of(event)]
        texts = (without_handles(self._quote(position, length)) for position, length in phrases)
        return not any(text and not is_plain_word(text) for text in texts)

    def _describe(self, event: _Event) -> AlertBody:
        history, lead, shown = self._history, event.memes[0], ShownWords()
        phrases, words = [], []
        title = self._most_readable(event.memes)
        for meme in [title, *event.memes[: 10 * MAX_PHRASES]]:
            own = self._word[meme.position : meme.position + meme.length]
            new = shown.new_in(own)
            if new and (meme is title or not self._is_too_short(meme.position, meme.length)):
                shown.update(new)
                phrases.append(self.phrase(meme, lead.gradual))
                words.append(own.tolist())
                if len(phrases) == MAX_PHRASES:
                    break
        if len(phrases) < _FILL_TO and len(event.context):
            phrases += self._context_phrases(event, shown, _FILL_TO - len(phrases))
        phrases, words = self._with_title_first(event, phrases, words)
        examples = self._examples(event.own.typical.tolist(), lead)
        since, documents = history.frame.start, event.own.copies
        if event.earlier:
            since = history.store.time_of_frame(history.window.start)
            documents += history.store.count_copies(event.earlier.texts)
            holders, positions = (
                each[::-1][: MAX_EXAMPLES - len(examples)].tolist() for each in event.earlier
            )
            examples += map(partial(stored_example, history), holders, positions)
        return AlertBody(since, documents, self._scope(event.memes), phrases, examples, Subject(words))

    def _most_readable(self, memes: list[Meme]) -> Meme:
        """Of the memes that nearly all of the first one's documents hold, a phrase is better than a word, and
        an entry's first line is better than its stack trace.
        """

        def flaws(meme: Meme) -> tuple[bool, bool]:
            text = self._history.frame.texts[bisect(self._first, meme.position) - 1]
            is_in_trace = "\n" in text[: self._start[meme.position]] and _TRACE.search(text) is not None
            return is_in_trace, meme.length == 1 and is_plain_word(self._quote(meme.position, 1))

        lead = memes[0]
        alike = [
            m for m in memes[:MAX_PHRASES] if m.gradual == lead.gradual and m.observed >= 0.8 * lead.observed
        ]
        return min(alike, key=flaws) if len(alike) > 1 else lead

    def _with_title_first(
        self, event: _Event, phrases: list[Phrase], words: list[list[int]]
    ) -> tuple[list[Phrase], list[list[int]]]:
        """A handle or a short word says nothing, so a longer phrase of its documents takes its place.

        If there is none, as when people answer "same here", one of the documents does.
        """
        first, lead = phrases[0], event.memes[0]
        if lead.copies:
            return phrases, words
        if not is_weak_title(word := without_handles(first.text)):
            return [replace(first, text=word), *phrases[1:]], words
        choices = [
            _Choice(self.phrase(m, lead.gradual), m.position, m.length) for m in event.memes[1:MAX_PHRASES]
        ]
        choices += [
            _Choice(self._context_phrase(*each), *each[:2]) for each in self._context_of(event)[:MAX_PHRASES]
        ]
        choices = [choice for choice in choices if not is_weak_title(without_handles(choice.phrase.text))]
        if word != first.text:  # Replies to one handle. What only a few of them say is not their subject.
            choices = [choice for choice in choices if 2 * choice.phrase.documents >= first.documents]
        if not choices:
            return [replace(first, text=self._fullest_text(event)), *phrases[1:]], words
        with_word = (choice for choice in choices if word.casefold() in choice.phrase.text.casefold().split())
        title, position, length = next(with_word, choices[0])
        kept = [n for n, other in enumerate(phrases) if other.text != title.text][: MAX_PHRASES - 1]
        words = [
            self._word[position : position + length].tolist(),
            *(words[n] for n in kept if n < len(words)),
        ]
        title = replace(title, text=without_handles(title.text), context=False)
        return [title, *(phrases[n] for n in kept)], words

    def _fullest_text(self, event: _Event) -> str:
        """The words around its first phrase, in the document that says most."""
        frame, lead = self._history.frame, event.memes[0]
        phrase = self._words.word[lead.position : lead.position + lead.length]
        found = occurrences(self._words.word, self._words.first, phrase)
        is_own = np.isin(found.texts, event.own.documents)
        documents, positions = found.texts[is_own], found.positions[is_own]
        best = (self._words.first[documents + 1] - self._words.first[documents]).argmax()
        document, position = documents.item(best), positions.item(best)
        start = max(position - _QUOTED_WORDS // 3, self._first[document])
        last = self._first[document + 1] - 1
        end = min(start + _QUOTED_WORDS, last)
        text = quote(frame.texts[document], self._start[start], self._end[end - 1], end < last)
        return without_handles(text) or text

    def _context_of(self, event: _Event) -> list[tuple[int, int, int]]:
        """The position in the frame, the length and the node of each whole phrase that is not muted."""
        word = self._words.word
        return [
            (at, length, node)
            for _, position, length, node in event.context.tolist()
            if length
            and not (self._muted and self._muted.within(word[position - self._first_position :][:length]))
            for at in [position - self._first_position]
        ]

    def _is_too_short(self, position: int, length: int) -> bool:
        """Whether a phrase is one word too short to tell a reader anything, unlike "BP" or "503"."""
        if length > 1 or (size := self._end[position] - self._start[position]) > 3:
            return False
        if size < 2:
            return True
        text = self._quote(position, 1)
        return not (text.isupper() or (size > 2 and not text.isalpha()))

    def _quote(self, position: int, length: int) -> str:
        text, cut = self._history.frame.texts[bisect(self._first, position) - 1], length > MAX_PHRASE_WORDS
        end = self._end[position + (MAX_PHRASE_WORDS if cut else length) - 1]
        return quote(text, self._start[position], end, cut)

    def _earlier(self, meme: Meme) -> Occurrences:
        words = self._words.word[meme.position : meme.position + meme.length]
        return self._history.find(words, self._history.window, meme.stream)

    def _examples(self, numbers: list[int], meme: Meme) -> list[Example]:
        words, examples = self._words, []
        for number in numbers:
            document, at = self._documents[number], 0
            if len(document.text) > MAX_EXAMPLE_CHARACTERS and not template_of(document):
                phrase = words.word[meme.position : meme.position + meme.length]
                found = occurrences(words.word, words.first[number : number + 2], phrase)
                at = self._start[found.positions[0]]
            examples.append(example(document, at))
        return examples

    def _context_phrases(self, event: _Event, shown: ShownWords, wanted: int) -> list[Phrase]:
        phrases = []
        for position, length, node in self._context_of(event):
            new = shown.new_in(self._word[position : position + length], is_context=True)
            if new and not self._is_too_short(position, length):
                shown.update(new)
                phrases.append(self._context_phrase(position, length, node))
                if len(phrases) == wanted:
                    break
        phrases.sort(key=_p_value)
        return phrases

    def _context_phrase(self, position: int, length: int, node: int) -> Phrase:
        index = self._history.all_streams
        averages, ratio = index.averages.data[node], index.ratios.item(0, SUDDEN)
        count, long = float(averages["count"]), float(averages["long"])
        log_p = log_p_value(count, long - count, ratio, self._history.by_stream.dispersion, 0.0)
        text, expected = self._quote(position, length), hundredths(expected_count(long, count, ratio))
        return Phrase(text, int(count), expected, p_value(log_p + self._correction), context=True)

    def _scope(self, memes: list[Meme]) -> Scope:
        """The streams in which the first phrase is up, the most surprising first."""
        history, lead, streams = self._history, memes[0], self._history.streams
        if len(streams) == 1:
            return scope_of(streams.names, 1, 1)
        test, ratios = GRADUAL if lead.gradual else SUDDEN, history.by_stream.ratios
        present = (history.volumes.sums[:-1, test] >= 1).nonzero()[0]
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
