"""The detector: closed frames in, alerts out. It reads no clock and does no input or output."""

import logging
import math
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec

from spanwatch.errors import BadModel, SpanwatchError
from spanwatch.events.alerts import Alert, Phrase, log10_p, moment, p_value
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.volumes import WARM_UP_FRAMES
from spanwatch.events.frames.frame import Frame, Refusal, apply_limits, framed
from spanwatch.events.grouping.muting import Muted
from spanwatch.events.grouping.stories import LiveStory, Stories, make_id
from spanwatch.events.grouping.surges import Surges
from spanwatch.events.options import Options
from spanwatch.events.reporting.changes import find_changes
from spanwatch.events.reporting.findings import AlertBody, Finding
from spanwatch.events.reporting.redaction import Redactor
from spanwatch.events.reporting.surges import Describer
from spanwatch.records import Document

STATE_VERSION = 1

log = logging.getLogger(__name__)
_log_p, _story = attrgetter("log_p"), attrgetter("story")

# Shares of the memory budget: the elder tree's size when a younger one starts and when that takes over, and
# the most for both. The rest is for the copy that an array makes as it grows, and for work on the frame.
_SECOND_TREE, _TAKEOVER, _TREES = 0.35, 0.45, 0.8


class ClosedFrame(NamedTuple):
    alerts: list[Alert]  # The most significant first.
    documents: list[Document]  # Those that were counted, in order: what `restore` must be given.
    refused: list[Refusal]  # Those past a limit, each with a `BadRecord` that names it.
    words: list[list[list[int]]]  # For each alert, `AlertBody.words`.


class _Version(msgspec.Struct):
    version: int


class _State(_Version):
    frame: int
    last_frame: int | None
    trees: list[tuple[int, int]]  # When each began, and its number of frames.
    stories: list[LiveStory]
    stops: list[int]


class Detector:
    """Finds the phrases that surge or stop in a stream, each from the past alone.

    The same frames always give the same alerts, ids included. Takes `Options`, or their arguments.
    """

    def __init__(self, options: Options | None = None, **settings: Any) -> None:
        if options and settings:
            raise TypeError("give either Options or their arguments, not both")
        self.options = options or Options(**settings)
        self.last_frame: int | None = None  # The start of the last one that was closed.
        self.tested_frames = 0  # Those closed by this object that were past warm-up.
        self.untested_documents = 0  # In those frames, but from a stream that was not.
        self._histories: list[History] = []  # The elder, which raises the alerts, and perhaps a younger.
        self._stories = Stories([], [])
        self._muted = Muted(self.options.mute)
        self._surges: Surges | None = None

    def close_frame(self, start: int, documents: Iterable[Document]) -> ClosedFrame:
        """Count the frame that begins at `start`. Frames come in order; empty ones may be left out."""
        return next(self.close_frames([(start, documents)]))

    def close_frames(self, frames: Iterable[tuple[int, Iterable[Document]]]) -> Iterator[ClosedFrame]:
        """`close_frame` for each in turn. It reads a little ahead, which makes small frames quicker."""
        return map(self._close, framed(frames))

    def _close(self, frame: Frame) -> ClosedFrame:
        start, documents = frame.start, frame.received
        if start % self.options.frame or (self.last_frame is not None and start <= self.last_frame):
            raise ValueError(f"{start} is not the start of a frame after the last one")
        if documents and not start <= documents[0].time <= documents[-1].time < start + self.options.frame:
            raise ValueError(f"a document's time is outside the frame that starts at {start}")
        known = self._histories[0].streams.names if self._histories else ()
        frame, refused = apply_limits(frame, known, self.options)
        self.last_frame, self._surges = start, None
        while self._histories and start - self._histories[0].start >= self.options.history:
            del self._histories[0]
        if not frame.documents:
            return ClosedFrame([], frame.received, refused, [])
        self._rotate(frame)
        for history in self._histories:
            history.add(frame)
        elder = self._histories[0]
        if elder.volumes.is_tested:
            self.tested_frames += 1
            self.untested_documents += elder.volumes.untested_documents
        alerts, bodies = self._alerts(start)
        return ClosedFrame(alerts, frame.received, refused, [body.words for body in bodies])

    @property
    def oldest_frame(self) -> int | None:
        """The start of the oldest frame that `restore` needs; less than `history` before the last one."""
        return self._histories[0].start if self._histories else None

    @property
    def warming_up(self) -> bool:
        """Whether the next frame can raise no alert, because no stream has a baseline yet."""
        return not self._histories or len(self.warming_streams) == len(self._histories[0].streams)

    @property
    def warming_streams(self) -> list[str | None]:
        """The streams that have been seen, but in too few frames to have a baseline."""
        return self._histories[0].warming_streams if self._histories else []

    @property
    def memory(self) -> int:
        """The bytes that the trees hold."""
        return sum(history.nbytes for history in self._histories)

    def top_phrases(self, limit: int = 10) -> list[Phrase]:
        """The most surprising phrases of the last frame, whether or not they raised an alert."""
        if self._surges is None:
            return []
        elder = self._histories[0]
        describer = Describer(elder, self._surges.corrections.overall, self._muted)
        phrases: dict[str, Phrase] = {}
        for threshold in (math.log(self.options.false_alerts), math.inf):
            if memes := self._surges.memes(threshold):
                silenced = self._muted.silences(memes, elder.frame)
                for meme in compress(memes.each(), ~silenced):
                    if len(phrases) < limit and meme.observed > meme.expected:
                        phrase = describer.phrase(meme, meme.gradual)
                        phrases.setdefault(phrase.text.casefold(), phrase)
        if self.options.redact:
            return list(map(self._redactor().phrase, phrases.values()))
        return list(phrases.values())

    def state(self) -> bytes:
        """All that `restore` needs beside the frames. It holds no text."""
        trees = [(history.start, history.frames) for history in self._histories]
        stories = list(self._stories.live.values())
        return msgspec.json.encode(
            _State(
                STATE_VERSION,
                self.options.frame,
                self.last_frame,
                trees,
                stories,
                self._stories.disappearances,
            )
        )

    @classmethod
    def restore(
        cls, options: Options, state: bytes, frames: Iterable[tuple[int, list[Document]]]
    ) -> "Detector":
        """The detector that gave `state`, from the start and `ClosedFrame.documents` of its frames, in order.

        Frames that it doesn't need are skipped. If any that it needs are missing, it raises `BadModel`.
        """
        saved = _load(state, options)
        detector = cls(options)
        detector.last_frame, detector._stories = saved.last_frame, Stories(saved.stories, saved.stops)
        detector._histories = histories = [History(start, options) for start, _ in saved.trees]
        first, last = histories[0].start if histories else math.inf, saved.last_frame or 0
        for frame in framed(each for each in frames if first <= each[0] <= last):
            for history in histories:
                if frame.documents and history.start <= frame.start:
                    history.add(frame)
        for history, (_, wanted) in zip(histories, saved.trees, strict=True):
            if history.frames != wanted:
                raise BadModel(
                    f"the detector's state rests on {wanted} frames, but {history.frames} were found"
                )
        return detector

    def _rotate(self, frame: Frame) -> None:
        """Tandem trees: a younger one starts when the elder grows large or old, and takes over in time."""
        memory, history, trees = self.options.memory, self.options.history, self._histories
        cost = frame.cost(2 if len({*frame.streams, *(trees[0].streams.names if trees else ())}) > 1 else 1)

        def fit(new_tree: int = 0) -> bool:
            return sum([tree.nbytes_with(frame) for tree in trees], new_tree) <= _TREES * memory

        if len(trees) == 2:
            is_due = frame.start - trees[1].start >= history / 8 or trees[0].nbytes > _TAKEOVER * memory
            if trees[1].frames >= WARM_UP_FRAMES and (is_due or not fit()):
                del trees[0]
            elif not fit():  # A burst must not cost the only baseline.
                del trees[1]
        if len(trees) == 1 and not fit():
            log.warning(
                "Frames this large leave no room for a baseline, so warm-up starts again; raise memory."
            )
            del trees[0]
        if len(trees) == 1:
            # In time to see a few frames like this one before it must take over.
            is_large = trees[0].nbytes > min(_SECOND_TREE * memory, _TAKEOVER * memory - 3 * cost)
            if (is_large or frame.start - trees[0].start >= history * 2 / 3) and fit(new_tree=cost):
                trees.append(History(frame.start, self.options))
        if not trees:
            trees.append(History(frame.start, self.options))

    def _alerts(self, start: int) -> tuple[list[Alert], list[AlertBody]]:
        elder = self._histories[0]
        self._surges = surges = Surges(elder)
        memes = surges.memes(math.log(self.options.false_alerts))
        findings = find_changes(elder, self._muted, self._stories)
        if memes:
            findings += Describer(elder, surges.corrections.overall, self._muted).findings(memes)
        self._stories.expire(before=start - self.options.story_gap)
        alerts: list[Alert] = []
        bodies: list[AlertBody] = []
        for finding in sorted(findings, key=_log_p):
            if finding.kind == "change":
                story, is_new = make_id(*finding.keys.keys), True
            elif assigned := self._stories.assign(finding.keys, start):
                story, is_new = assigned
            else:
                continue
            # A story's further alerts in one frame must have something particular to say.
            if is_new or finding.keys.is_rare or story not in map(_story, alerts):
                bodies.append(body := finding.describe())
                alerts.append(self._alert(finding, body, make_id(start, story, len(alerts)), story, is_new))
        if alerts and self.options.redact:
            alerts = list(map(self._redactor().alert, alerts))
        return alerts, bodies

    def _redactor(self) -> Redactor:
        store = self._histories[0].store
        first, end = store.frame_starts.used[-2:].tolist()
        return Redactor(map(store.document, range(first, end)), map(store.document, reversed(range(first))))

    def _alert(self, finding: Finding, body: AlertBody, alert_id: str, story: str, is_new: bool) -> Alert:
        start = self._histories[0].frame.start
        return Alert(
            id=alert_id,
            kind=finding.kind,
            start=moment(start),
            end=moment(start + self.options.frame),
            since=moment(body.since),
            p_value=p_value(finding.log_p),
            log10_p=log10_p(finding.log_p),
            documents=body.documents,
            story=story,
            status="new" if is_new else "continuing",
            scope=body.scope.extent,
            streams=body.scope.streams,
            phrases=body.phrases,
            examples=body.examples,
        )


def oldest_frame_of(state: bytes, options: Options) -> int | None:
    """`Detector.oldest_frame` of the detector that gave this state."""
    return next((start for start, _ in _load(state, options).trees), None)


def _load(state: bytes, options: Options) -> _State:
    try:
        version = msgspec.json.decode(state, type=_Version).version
        if version != STATE_VERSION:
            raise BadModel(f"the detector's state has format {version}; this release reads {STATE_VERSION}")
        saved = msgspec.json.decode(state, type=_State)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadModel(f"the detector's state is damaged: {error}") from None
    if saved.frame != options.frame:
        raise SpanwatchError(
            f"the detector's state has frames of {saved.frame} s, not {options.frame} s; "
            "set the frame back, or start afresh under another name"
        )
    return saved


def warm_up() -> None:
    """Load every kernel, and the tables for characters past Latin-1, so that no frame waits for them."""
    # So short a half-life that a rise is soon a gradual one, and so little memory that its tables must grow.
    detector = Detector(frame=1, mute="muted", half_life=16, memory="1MB")
    for second in range(40):
        texts = [f"{'steady' if second < 20 else 'sudden news'} {n}" for n in range(40)] + ["“copy”"] * 3
        detector.close_frame(
            second, [Document(text, second, None, "ab"[n % 2]) for n, text in enumerate(texts)]
        )
