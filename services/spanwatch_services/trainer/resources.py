"""Squares a trainer's knowledge, lists and rules with those of the stored model, which supplies any unset."""

from collections.abc import Mapping
from typing import Any

from spanwatch.errors import BadModel, SpanwatchError
from spanwatch.knowledge.cache import load_table
from spanwatch.knowledge.sources import BUILT_IN
from spanwatch.knowledge.table import decode_table
from spanwatch.labeling import Model
from spanwatch.labeling.features.annotator import Annotator
from spanwatch.labeling.features.extractor import StoredAnnotator, load_annotators
from spanwatch_services.model_store.state_store import Head
from spanwatch_services.settings.settings import Settings

_SETTINGS = {"knowledge": "knowledge", "lists": "list", "rules": "rule"}  # By annotator type.


def prepare(settings: Settings, head: Head | None) -> None:
    """Refuse bad settings, and build any table that will be needed, before the trainer has a partition."""
    chosen = settings.model_resources()
    knowledge = chosen.pop("knowledge", None)
    Model(**settings.model_options(), **chosen)
    if knowledge and not (head and "knowledge" in head.resources):
        Model(**settings.model_options(), knowledge=knowledge)


def new_model(
    settings: Settings, options: dict[str, Any], digests: Mapping[str, str], resources: Mapping[str, bytes]
) -> Model:
    """A model to relearn into. `options` and `digests` are those of the one before it."""
    chosen = settings.model_resources()
    kept = []
    for type_name, digest in digests.items():
        if type_name in chosen:
            continue
        try:
            kept += load_annotators([StoredAnnotator(type_name, digest)], resources)
        except BadModel:
            raise SpanwatchError(
                f"Redis has lost the model's {type_name}; set {_SETTINGS[type_name]} again, or set it to none"
            ) from None
    return Model(**options | settings.model_options(), **chosen, annotators=kept)


def apply_settings(settings: Settings, model: Model) -> bool:
    """Give a stored model the trainer's rules, and return whether they differed.

    Other knowledge or lists are refused, since what the model has learned depends on them.
    """
    chosen, stored = settings.model_resources(), model.annotators
    if "knowledge" in chosen and not _is_same_knowledge(chosen["knowledge"], stored.get("knowledge")):
        raise _mismatch("knowledge")
    if "lists" in chosen:
        wanted = Model(model.options.tokens, lists=chosen["lists"]).annotators
        if _digest(wanted.get("lists")) != _digest(stored.get("lists")):
            raise _mismatch("lists")
    if "rules" in chosen:
        model.set_rules(chosen["rules"])
    return _digest(model.annotators.get("rules")) != _digest(stored.get("rules"))


def _is_same_knowledge(chosen: str | None, stored: Annotator | None) -> bool:
    """By name, since two machines can build tables that differ in their last bits."""
    if chosen is None or stored is None:
        return chosen is None and stored is None
    if chosen not in BUILT_IN:
        chosen = decode_table(load_table(chosen)).name
    return chosen == stored.describe()


def _digest(annotator: Annotator | None) -> str | None:
    return annotator.digest if annotator else None


def _mismatch(type_name: str) -> SpanwatchError:
    return SpanwatchError(
        f"the model in Redis was not trained with the {type_name} that you give; drop the setting"
        f" {_SETTINGS[type_name]}, choose another --name, or run `spanwatch model rebuild`"
    )
