"""Compiling every kernel ahead of time, by doing each job on a tiny input."""

import msgspec
import numpy as np

from spanwatch import events, labeling
from spanwatch.knowledge.table import VECTOR_ONE, WordTable, encode_table
from spanwatch.labeling import Model
from spanwatch.labeling.features.knowledge import Knowledge
from spanwatch.log_templates import LogParser
from spanwatch.masking import Masker
from spanwatch.records import Document
from spanwatch.reuse import find_reuse
from spanwatch.text.packed_symbols import pack


def compile_kernels() -> None:
    """Kernels that are already in the cache are only loaded."""
    labeling.warm_up(training=True)
    labeling.warm_up(training=False)
    _label_with_annotators()
    pack([msgspec.Raw(b'["a"]')])
    Masker().mask("ann@example.com")
    LogParser().parse_json(["2024-03-07 09:05:01 INFO served in 55 ms"] * 2)
    events.warm_up()
    find_reuse([Document("one two three", second) for second in (0, 1, 99)], min_words=2, window="10s")


def _label_with_annotators() -> None:
    vectors = np.full((1, 2), VECTOR_ONE, np.int8)
    table = WordTable("tiny", ["oslo"], vectors, clusters=np.ones(1), usages=np.ones(1))
    model = Model(lists={"city": ["Oslo"]}, annotators=[Knowledge(encode_table(table))])
    records = [(f"ship {number} to Oslo", [(0, 4, "verb")]) for number in range(200)]
    model.learn_batch(records)
    model.retract(*records[0])
    Model.from_bytes(model.to_bytes()).label("to Oslo")
