"""Drain3, with one setting for all logs."""

import re
from collections.abc import Sequence
from typing import Any

from drain3 import TemplateMiner
from drain3.masking import MaskingInstruction
from drain3.template_miner_config import TemplateMinerConfig

# The kinds of value that Drain3's own example masks.
_MASKS = {
    "MAC": r"(?:[0-9a-f]{2,}:){3,}[0-9a-f]{2,}",
    "IP": r"\d{1,3}\.\d{1,3}\.\d{1,3}\.\d{1,3}",
    "SEQ": r"(?:[0-9a-f]{6,} ?){3,}|(?:[0-9A-F]{4} ?){4,}",
    "HEX": r"0x[0-9a-fA-F]+",
    "NUM": r"[-+]?\d+",
}
_PATTERNS = {name: f"(?<![A-Za-z0-9])(?:{pattern})(?![A-Za-z0-9])" for name, pattern in _MASKS.items()}
_ANY_MASK = re.compile("|".join(_PATTERNS.values()))
_WORD = re.compile(r"[^\s_]+")


def miner(similarity: float = 0.4) -> TemplateMiner:
    """With the default, the setting is that of Drain3's example."""
    config = TemplateMinerConfig()
    config.drain_sim_th, config.drain_depth, config.drain_extra_delimiters = similarity, 4, ["_"]
    config.masking_instructions = [MaskingInstruction(pattern, name) for name, pattern in _PATTERNS.items()]
    return TemplateMiner(config=config)


def learn(lines: Sequence[str]) -> None:
    """What is timed: each line gets a template, and no offsets or JSON."""
    add = miner().add_log_message
    for line in lines:
        add(line)


def parse(lines: Sequence[str], similarity: float) -> list[dict[str, Any]]:
    """Records as spanwatch's, each with the final template of its cluster."""
    mining = miner(similarity)
    ids = [mining.add_log_message(line)["cluster_id"] for line in lines]
    clusters = mining.drain.id_to_cluster
    return [
        {"template_id": id, "spans": _spans(line, clusters[id].log_template_tokens)}
        for line, id in zip(lines, ids, strict=True)
    ]


def _spans(line: str, template: Sequence[str]) -> list[dict[str, int]]:
    masks = list(_ANY_MASK.finditer(line))
    one_word_masks = _ANY_MASK.sub(lambda mask: "x" * len(mask[0]), line)
    words = zip(_WORD.finditer(one_word_masks), template, strict=False)
    found = [*masks, *(word for word, token in words if token == "<*>")]
    return [{"start": match.start(), "end": match.end()} for match in found]
