"""Making slots, naming them, and finding what a message has in them."""

from collections.abc import Sequence

from msgspec.structs import replace

from spanwatch.log_templates.lines.english import FUNCTION_WORDS, ROLES, TIME_UNITS, tells_state
from spanwatch.log_templates.lines.layout import Value
from spanwatch.log_templates.lines.tokens import CUT, Message, Token
from spanwatch.log_templates.mining.template import Gap, Template, align

_MAX_LABEL_LENGTH = 60
_UNTELLING_TYPES = ("number", "id", "hex", "uuid", "word", "text")  # A neighboring word is a better label.


def template_tokens(message: Sequence[Token]) -> list[Token]:
    """The tokens of a new template."""
    return with_labels([replace(token, start=0, end=0) for token in message])


def widened(
    template: Sequence[Token], message: Sequence[Token], gaps: list[Gap], max_words: int
) -> list[Token]:
    """The template's tokens with slots in these gaps. Its slots keep their labels.

    The exception is a slot that was named after the word before it, if that word turns out to be a value.
    """
    tokens = list(template)
    for gap in reversed(gaps):
        for index in range(gap.start + 1, min(gap.end + 1, len(tokens))):
            if _is_named_after(tokens[index], tokens[index - 1].word):
                tokens[index] = replace(tokens[index], label="")
        ours = tokens[gap.start : gap.end]
        slots = _as_values(ours or message[gap.message_start : gap.message_end])
        slots = [replace(slot, max_words=max(slot.max_words, max_words), start=0, end=0) for slot in slots]
        tokens[gap.start : gap.end] = slots if ours else [replace(slot, label="") for slot in slots]
    return with_labels(tokens)


def with_labels(tokens: list[Token]) -> list[Token]:
    """Give each slot that has none a label that no other slot has."""
    taken = {token.label for token in tokens}
    for index, token in enumerate(tokens):
        if not token.word and not token.label:
            label = name = _name(tokens, index)[:_MAX_LABEL_LENGTH]
            number = 1
            while label in taken:
                number += 1
                label = f"{name}_{number}"
            taken.add(label)
            tokens[index] = replace(token, label=label)
    return tokens


def slot_values(template: Template, message: Message) -> list[Value]:
    """The message's values, and its words where the template has a slot, with their labels."""
    values = []
    for gap in align(template.tokens, message.tokens).gaps:
        slots = [token for token in template.tokens[gap.start : gap.end] if not token.word]
        found = _as_values(message.tokens[gap.message_start : gap.message_end])
        if len(slots) == 1 and slots[0].type == "text" and template.is_taught and len(found) > 1:
            found = [replace(found[0], type="text", end=found[-1].end)]  # It was taught as one span.
        for index, token in enumerate(found):
            label = slots[min(index, len(slots) - 1)].label if slots else token.type
            values.append(Value(token.start, token.end, label, token.type))
    last_labels = {value.type: value.label for value in values}
    for token in message.left_out:
        is_repeat = token.start < message.tokens[-1].end or message.trailer != CUT
        label = last_labels.get(token.type, token.type) if is_repeat else token.type
        values.append(Value(token.start, token.end, label, token.type))
    return values


def _as_values(tokens: Sequence[Token]) -> list[Token]:
    """Words become values, and those with only a blank between them one value. A number's unit is dropped."""
    values: list[Token] = []
    follows_word = False
    for token in tokens:
        if not token.word:
            values.append(token)
        elif follows_word and token.separator == " ":
            values[-1] = replace(values[-1], end=token.end)
        elif not (values and values[-1].type == "number" and token.word in TIME_UNITS):
            values.append(replace(token, word="", type="word"))
        follows_word = bool(token.word)
    return values


def _name(tokens: Sequence[Token], index: int) -> str:
    slot = tokens[index]
    before = tokens[index - 1] if index else Token("", "")
    after = tokens[index + 1] if index + 1 < len(tokens) else Token("", "")
    sign = slot.separator.strip(" \"'[(")
    if before.word and (sign in ("=", "=>") or slot.separator.startswith('":')):
        return before.word
    if slot.type == "number" and slot.separator == ":" and before.type in ("ip", "host"):
        return "port"
    if slot.type not in _UNTELLING_TYPES:
        return slot.type
    if slot.type == "number":
        if after.word in TIME_UNITS:
            return "duration"
        if after.separator.startswith("%"):
            return "percent"
        if after.separator == " " and after.word.endswith("s") and _is_noun(after.word) and not sign:
            return after.word.lower()
    if sign in ("", ":", "#") and _is_noun(before.word):
        is_name = slot.type in ("word", "text")
        if not is_name or sign or before.word.lower() in ROLES:
            return before.word.lower()
    return "name" if slot.type == "word" else slot.type


def _is_named_after(slot: Token, word: str) -> bool:
    return bool(word) and slot.label == word.lower()


def _is_noun(word: str) -> bool:
    return len(word) > 1 and word.lower() not in FUNCTION_WORDS and not tells_state(word)
