"""A template from an example whose values are marked."""

from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.errors import BadRecord
from spanwatch.log_templates.lines.tokens import Message, Token
from spanwatch.log_templates.mining.slots import template_tokens
from spanwatch.records import Span

_MAX_WORDS_OF_PHRASE = 12


def taught_tokens(message: Message, spans: Sequence[Span]) -> list[Token]:
    """The message's tokens, with one slot for those under each span. Spans have offsets into the message."""
    tokens: list[Token] = []
    previous: Span | None = None
    for token in message.tokens:
        over = [span for span in spans if span.start < token.end and token.start < span.end]
        if len(over) > 1:
            raise BadRecord("crossing_spans", "two marks share a word or a value; a slot has one label")
        span = over[0] if over else None
        if span is None:
            tokens.append(token)
        elif span == previous:
            tokens[-1] = replace(tokens[-1], type="text", max_words=_MAX_WORDS_OF_PHRASE)
        else:
            tokens.append(Token(token.separator, "", token.type or "word", span.label, max_words=1))
        previous = span
    if not any(token.word for token in tokens):
        raise BadRecord(
            "bad_span", "no word of the message is left unmarked, so it can't be told from others"
        )
    return template_tokens(tokens)
