"""Documents whose title, such as a ticket's subject, is in a field of its own."""

from collections.abc import Callable

from msgspec.structs import replace

from spanwatch.parsing import Fields
from spanwatch.parsing.parser import Parsed, Parser, Values
from spanwatch.parsing.times import TimeReader
from spanwatch.records import Document


class TitledParser(Parser):
    """In a batch of documents, a title becomes the text's first line. It is read as a watched field."""

    def __init__(self, fields: Fields, title_field: str, times: TimeReader | None = None) -> None:
        self._title_field, self._is_watched = title_field, title_field in fields.watch
        watch = fields.watch if self._is_watched else (*fields.watch, title_field)
        super().__init__(replace(fields, watch=watch), times=times)

    def document_batch(
        self, values: Values, fallback_time: Callable[[int], float | None] = lambda index: None
    ) -> Parsed[Document]:
        parsed = super().document_batch(values, fallback_time)
        for document in parsed.records:
            if document.watched and (title := document.watched.get(self._title_field)) is not None:
                if isinstance(title, str):
                    _add_title(document, title)
                if not self._is_watched:
                    del document.watched[self._title_field]
                    document.watched = document.watched or None
        return parsed


def _add_title(document: Document, title: str) -> None:
    if document.text.startswith(title):  # A chat's subject is often its first words.
        return
    document.text, shift = f"{title}\n{document.text}", len(title) + 1
    if document.spans:
        document.spans = [replace(s, start=s.start + shift, end=s.end + shift) for s in document.spans]
