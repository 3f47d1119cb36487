"""A list of tokens beside a list of tags, as Hugging Face's data sets have them."""

from collections.abc import Sequence
from typing import Any

from spanwatch.errors import setting
from spanwatch.formats.items import malformed
from spanwatch.formats.labeled import iob
from spanwatch.parsing.codecs import Row
from spanwatch.records import Span

TOKEN_KEYS = ("tokens", "words")
TAG_KEYS = ("ner_tags", "ner_labels", "bio_tags", "iob_tags", "ner", "tags", "labels", "label", "slots")


def keys_of(record: Row) -> tuple[str, str] | None:
    """The keys of the record's tokens and of its tags, if it has both."""
    tokens = next((key for key in TOKEN_KEYS if _is_flat_list(record.get(key))), None)
    tags = tokens and next((key for key in TAG_KEYS if _is_flat_list(record.get(key))), None)
    return (tokens, tags) if tokens and tags else None


def text_and_spans(record: Row, keys: tuple[str, str], tag_names: Sequence[str]) -> tuple[str, list[Span]]:
    tokens, tags = record[keys[0]], record[keys[1]]
    if len(tokens) != len(tags):
        raise malformed(f"the record has {len(tokens):,} `{keys[0]}` and {len(tags):,} `{keys[1]}`")
    if tags and not isinstance(tags[0], str):
        if not all(type(tag) is int and 0 <= tag < len(tag_names) for tag in tags):
            raise malformed(
                f"`{keys[1]}` holds numbers; give the name of each, from 0 on, with {setting('tag_names')}, "
                "such as O,B-PER,I-PER"
            )
        tags = [tag_names[tag] for tag in tags]
    try:
        return " ".join(tokens), iob.spans_of(tokens, tags, bare=True)
    except ValueError as error:
        raise malformed(f"`{keys[1]}[{error.args[0]}]` is not a tag such as O, B-place or I-place") from None
    except TypeError:
        raise malformed(f"`{keys[0]}` and `{keys[1]}` must hold strings") from None


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not (value and isinstance(value[0], list | dict))
