"""A frame's findings become alerts. Those about one incident share a story, which pages once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from spanwatch.events.alerts import Alert, log10_p, moment, p_value
from spanwatch.events.grouping.stories import LiveStories, LiveStory
from spanwatch.events.keys import make_id, make_key
from spanwatch.events.long_term.traffic import Excursion
from spanwatch.events.reporting import volume
from spanwatch.events.reporting.findings import MAX_PHRASES, AlertBody, Finding, Subject

# Of the findings of one incident, the one that says best what is wrong gives the page its title.
_PRECEDENCE = {"novel": 0, "number": 1, "value": 2, "event": 3, "change": 4, "volume": 5}
_FEW_DOCUMENTS = 10


class Raised(NamedTuple):
    alert: Alert
    subject: Subject


class _Draft(NamedTuple):
    finding: Finding
    body: AlertBody
    story: LiveStory
    is_new: bool


def raise_alerts(
    findings: list[Finding], excursions: Sequence[Excursion], stories: LiveStories, start: int, end: int
) -> list[Raised]:
    """The most significant first. A story gets one alert, and one more for each further rare phrase."""
    drafts: list[_Draft] = []
    placed: list[tuple[Finding, LiveStory]] = []
    for finding in sorted(findings, key=_precedence):
        if stories.is_side_effect(finding.keys):
            continue
        known = stories.find(finding.keys) or _with_same_documents(finding, placed)
        known = known or _of_surge_in_volume(finding, excursions, stories)
        story = known or stories.begin(finding.keys, start)
        stories.extend(story, finding.keys, start)
        placed.append((finding, story))
        first = next((draft for draft in drafts if draft.story is story), None)
        if first is None or (first.finding.kind == finding.kind == "event" and finding.keys.is_rare):
            drafts.append(_Draft(finding, finding.describe(), story, known is None))
        elif first.finding.kind != "event" or finding.kind != "event":
            _add_title(first.body, finding)
    drafts.sort(key=lambda draft: draft.finding.log_p)
    return [
        Raised(_alert(draft, number, start, end), draft.body.subject) for number, draft in enumerate(drafts)
    ]


def _precedence(finding: Finding) -> tuple[int, bool, float]:
    """Volumes are in order already. Of the other kinds, an error comes before the rest."""
    if finding.kind == "volume":
        return _PRECEDENCE["volume"], False, 0.0
    return (
        _PRECEDENCE[finding.kind],
        finding.kind != "event" and finding.keys.symptom != "error",
        finding.log_p,
    )


def _with_same_documents(finding: Finding, placed: list[tuple[Finding, LiveStory]]) -> LiveStory | None:
    """Events are not compared with each other, since they have been clustered by their documents."""
    if (own := finding.documents) is None:
        return None
    for other, story in placed:
        if other.kind == "event":
            break
        if other.documents is not None:
            shared = len(np.intersect1d(own, other.documents, assume_unique=True))
            if shared and 2 * shared >= min(len(own), len(other.documents)):
                return story
    return None


def _of_surge_in_volume(
    finding: Finding, excursions: Sequence[Excursion], stories: LiveStories
) -> LiveStory | None:
    """The story of its stream's surge, if it is a third of that surge, or too small to stand alone."""
    keys = finding.keys
    if finding.kind not in ("event", "value"):
        return None
    for surge in excursions:
        if not surge.is_drop and (surge.is_whole_input or make_key(surge.stream) in keys.streams):
            is_small = keys.documents < _FEW_DOCUMENTS and keys.symptom is None
            story = stories.owner(volume.key_of(surge))
            if story and (is_small or (story.symptom == "surge" and 3 * keys.documents >= surge.excess)):
                return story
    return None


def _add_title(body: AlertBody, finding: Finding) -> None:
    """So that the one alert says all that is wrong."""
    if len(body.phrases) < MAX_PHRASES:
        other = finding.describe()
        if all(phrase.text != other.phrases[0].text for phrase in body.phrases):
            body.phrases.append(replace(other.phrases[0], context=True))
        streams = list(dict.fromkeys(body.scope.streams + other.scope.streams))
        if body.scope.extent == "local" or body.scope.streams:
            body.scope = body.scope._replace(streams=streams)


def _alert(draft: _Draft, number: int, start: int, end: int) -> Alert:
    finding, body, story, is_new = draft
    return Alert(
        id=make_id(start, story.id, number),
        kind=finding.kind,
        start=moment(start),
        end=moment(end),
        since=moment(body.since),
        p_value=p_value(finding.log_p),
        log10_p=log10_p(finding.log_p),
        documents=body.documents,
        story=story.id,
        status="new" if is_new else "continuing",
        scope=body.scope.extent,
        streams=body.scope.streams,
        phrases=body.phrases,
        examples=body.examples,
    )
