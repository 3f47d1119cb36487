"""A prediction encoded as labeled records."""

import io
from collections.abc import Iterator

import msgspec

from spanwatch.labeling.inference.json_writer import value_members, write_lines
from spanwatch.labeling.inference.prediction import Prediction
from spanwatch.records import UnlabeledBatch
from spanwatch.span_fields import fields_and_template
from spanwatch.text.json_writing import Pieces, pieces_of
from spanwatch.text.tokens import Tokens

_NO_VALUES = value_members(())


class Labeled(Prediction):
    """A prediction and its JSON. `lines` has each record's own fields, byte for byte, and then ours."""

    def __init__(
        self,
        prediction: Prediction,
        records: UnlabeledBatch,
        tokens: Tokens,
        syntax: Pieces,
        fields: bool,
        text: bool,
    ) -> None:
        super().__init__(
            prediction.strings, prediction.arrays, prediction.labels, prediction.tokens, prediction.values
        )
        bodies = records.bodies
        if fields and text:
            added = map(msgspec.json.encode, map(fields_and_template, self.strings, self.spans()))
            bodies = [
                b"%b,%b" % (body[:-1], members[1:]) for body, members in zip(bodies, added, strict=True)
            ]
        values = value_members(self.values) if text and self.values else _NO_VALUES
        lines = write_lines(syntax, pieces_of(bodies), values, tokens, self.arrays, bool(text))
        self.lines: bytes = lines.tobytes()

    def __iter__(self) -> Iterator[bytes]:
        """Each line, cut out only as it is asked for, so that it is then in the processor's cache."""
        return map(bytes.rstrip, io.BytesIO(self.lines))
