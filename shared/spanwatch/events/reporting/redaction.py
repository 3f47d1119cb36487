"""Which phrases an alert may quote under `redact`: those that many people wrote (k-anonymity)."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from spanwatch.events.alerts import Alert, Phrase
from spanwatch.records import Document

REDACTED = "[redacted]"
MIN_TEXTS = 10
EARLIER_CHARACTERS = 1_000_000  # Searched besides the last frame, for a phrase that rose slowly or stopped.

_WORD_WITHOUT_DIGITS = re.compile(r"\b[^\W\d]+\b")
# Any part of an address or a handle, and five digits in all: enough for part of a phone or card number.
_IDENTIFIER = re.compile(r"@|(?:\d\D*){5}")


class Redactor:
    """Decides by these documents, and hides a phrase that they don't show to be common.

    Each phrase costs one substring search of each document.
    """

    def __init__(self, frame: Iterable[Document], earlier: Iterable[Document] = ()) -> None:
        """`earlier` goes back in time, and is read only as far as EARLIER_CHARACTERS."""
        documents, characters = list(frame), 0
        for document in earlier:
            documents.append(document)
            characters += len(document.text)
            if characters >= EARLIER_CHARACTERS:
                break
        self._documents = {(_folded(document.text), document.author) for document in documents}

    def alert(self, alert: Alert) -> Alert:
        """The alert with no text but what may be shown. A hidden phrase keeps its position and counts."""
        examples = [replace(example, text=None) for example in alert.examples]
        phrases = list(map(self.phrase, alert.phrases))
        if alert.kind == "volume":  # Its title has only a stream's name and counts.
            phrases[0] = alert.phrases[0]
        return replace(alert, phrases=phrases, examples=examples)

    def phrase(self, phrase: Phrase) -> Phrase:
        return replace(phrase, text=self.text(phrase.text))

    def text(self, quoted: str) -> str:
        """Any words taken from documents, or REDACTED in their place."""
        return quoted if self._is_common(_folded(quoted)) else REDACTED

    def _is_common(self, phrase: str) -> bool:
        """Whether it is part of MIN_TEXTS different texts by different authors, and the whole of none.

        Texts that differ only in words with digits, as a message logged again with a new time does, are one.
        """
        if not phrase or _IDENTIFIER.search(phrase):
            return False
        holders = [(text, author) for text, author in self._documents if phrase in text]
        is_whole = re.compile(rf"\W*{re.escape(phrase)}\W*").fullmatch
        if len(holders) < MIN_TEXTS or any(is_whole(text) for text, _ in holders):
            return False
        as_whole_words, texts, authors = _whole_words(phrase), set(), set()
        for text, author in holders:
            if as_whole_words.search(text):
                wording = tuple(_WORD_WITHOUT_DIGITS.findall(text))
                texts.add(wording)
                authors.add(wording if author is None else author)
                if min(len(texts), len(authors)) >= MIN_TEXTS:
                    return True
        return False


def _folded(text: str) -> str:
    return " ".join(text.casefold().split())


def _whole_words(phrase: str) -> re.Pattern[str]:
    """So that "ann" is not found in "planned". Scripts without case, like Chinese, mark no word's edge."""
    before = r"(?<!\w)" if phrase[0].islower() or phrase[0].isdigit() else ""
    after = r"(?!\w)" if phrase[-1].islower() or phrase[-1].isdigit() else ""
    return re.compile(before + re.escape(phrase) + after)
