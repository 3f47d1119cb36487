"""From a model's arguments to its annotators."""

import os
from collections.abc import Iterable, Mapping

from spanwatch.errors import SpanwatchError, setting
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.knowledge import Knowledge
from spanwatch.labeling.features.recognized import default_recognizers
from spanwatch.labeling.features.rules import Rule, Rules
from spanwatch.labeling.features.word_lists import WordLists
from spanwatch.labeling.options import Options
from spanwatch.limits import MAX_LABEL_LENGTH, MAX_LABELS
from spanwatch.records import plain_label

WordList = str | os.PathLike[str] | Mapping[str, Iterable[str]] | Iterable[str]
"""A file, or each canonical value's aliases, or just the entries."""

Lists = Mapping[str, WordList] | Iterable[tuple[str, WordList]]
RuleSet = Mapping[str, str] | Iterable[tuple[str, str]]
"""By label. As pairs, a label can come more than once."""


def choose_annotators(
    options: Options,
    knowledge: str | os.PathLike[str] | None,
    lists: Lists,
    rules: RuleSet,
    given: Iterable[Annotator] = (),
) -> list[Annotator]:
    """Each of the arguments replaces any annotator of its type in `given`. Knowledge may be downloaded."""
    chosen: dict[str, Annotator] = {}
    if options.tokens == "words" and not options.paper:
        chosen["recognizers"] = default_recognizers()
    chosen |= {annotator.type_name: annotator for annotator in given}
    if own_rules := rules_annotator(rules):
        chosen["rules"] = own_rules
    if list_pairs := _by_label(lists):
        chosen["lists"] = WordLists.of(_merged(list_pairs), options.tokens)
    if options.paper and (knowledge is not None or chosen.keys() - {"rules"}):
        raise SpanwatchError(f"{setting('paper')} looks at words alone, so it takes no knowledge or lists")
    if options.tokens == "chars" and (knowledge is not None or "knowledge" in chosen):
        raise SpanwatchError(f"{setting('knowledge')} is of words, so {setting('tokens')} can't be chars")
    if knowledge is not None:
        from spanwatch.knowledge.cache import load_table

        chosen["knowledge"] = Knowledge(load_table(knowledge))
    return [chosen[type_name] for type_name in sorted(chosen)]


def rules_annotator(rules: RuleSet) -> Rules | None:
    pairs = _by_label(rules)
    if not all(isinstance(pattern, str) and pattern for _, pattern in pairs):
        raise SpanwatchError("a rule's pattern must be a text that is not empty")
    return Rules.of([Rule(*pair) for pair in pairs]) if pairs else None


def _by_label(given: Mapping | Iterable[tuple]) -> list[tuple]:
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    if len(pairs) > MAX_LABELS:
        raise SpanwatchError(f"a model takes at most {MAX_LABELS:,} lists, and as many rules")
    if not all(
        isinstance(pair, tuple | list) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs
    ):
        raise SpanwatchError("lists and rules are given by label, as a dict or as pairs")
    pairs = [(plain_label(label), value) for label, value in pairs]
    if not all(0 < len(label) <= MAX_LABEL_LENGTH and label.isprintable() for label, _ in pairs):
        raise SpanwatchError(f"a label must be 1 to {MAX_LABEL_LENGTH} printable characters")
    return pairs


def _merged(lists: list[tuple[str, WordList]]) -> dict[str, dict[str, list[str]]]:
    merged: dict[str, dict[str, list[str]]] = {}
    for label, entries in lists:
        if isinstance(entries, str | os.PathLike):
            from spanwatch.formats.word_lists import read_word_list

            entries = read_word_list(entries)
        elif not isinstance(entries, Mapping):
            is_set = isinstance(entries, set | frozenset)  # Its order differs from run to run.
            entries = dict.fromkeys(sorted(entries) if is_set else entries, ())
        aliases_of = merged.setdefault(label, {})
        for value, aliases in entries.items():
            aliases_of.setdefault(value, []).extend([aliases] if isinstance(aliases, str) else aliases)
    return merged
