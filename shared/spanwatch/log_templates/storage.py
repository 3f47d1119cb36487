"""Templates as JSON, which a person can read and compare."""

from collections.abc import Iterable

import msgspec

from spanwatch.errors import BadModel
from spanwatch.log_templates.lines.placeholders import TYPE_OF
from spanwatch.log_templates.lines.tokens import MAX_TOKENS
from spanwatch.log_templates.mining.template import Template

FORMAT = 1
FILE_START = b'{"spanwatch_templates":'


class _Header(msgspec.Struct):
    spanwatch_templates: int


class _File(_Header):
    templates: list[msgspec.Raw]


def encode_template(template: Template) -> bytes:
    """The member `template` is for the reader, and is not read back."""
    members = msgspec.structs.asdict(template)
    del members["revision"]
    return msgspec.json.encode({"template": template.text, **members})


def decode_template(data: bytes | msgspec.Raw) -> Template:
    try:
        template = msgspec.json.decode(data, type=Template)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise BadModel(f"a stored template is damaged: {error}") from None
    types = {"", *TYPE_OF.values()}
    if len(template.tokens) > 2 * MAX_TOKENS or any(token.type not in types for token in template.tokens):
        raise BadModel(f"the stored template {template.id!r} is damaged")
    return template


def encode_file(templates: Iterable[Template]) -> bytes:
    """One template on each line."""
    lines = b",\n".join(map(encode_template, templates))
    return b'%b%d,"templates":[\n%b\n]}\n' % (FILE_START, FORMAT, lines)


def decode_file(data: bytes) -> list[Template]:
    data = data.removeprefix(b"\xef\xbb\xbf")
    try:
        check_format(msgspec.json.decode(data, type=_Header).spanwatch_templates)
        stored = msgspec.json.decode(data, type=_File).templates
    except (msgspec.DecodeError, UnicodeError) as error:
        if data.startswith(FILE_START):
            raise BadModel(f"the templates are damaged or cut short: {error}") from None
        raise BadModel("this is not a file of spanwatch's log templates") from None
    templates = list(map(decode_template, stored))
    if len({template.id for template in templates}) < len(templates):
        raise BadModel("the templates are damaged: two have the same id")
    return templates


def check_format(found: int) -> None:
    if found > FORMAT:
        raise BadModel(
            f"the templates have format {found}, and this release reads up to {FORMAT}; upgrade spanwatch"
        )
