"""The detector: closed frames in, alerts out. It reads no clock and does no input or output."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec

from spanwatch.errors import BadModel
from spanwatch.events.alerts import Alert, Phrase
from spanwatch.events.baselines.history import History
from spanwatch.events.baselines.tandem import Tandem
from spanwatch.events.frames.fields import FieldValues, fields_of
from spanwatch.events.frames.frame import Frame, Refusal, apply_limits, framed
from spanwatch.events.grouping.independence import independent_memes
from spanwatch.events.grouping.muting import Muted, Mutes
from spanwatch.events.grouping.stories import EMPTY_FRAME, LiveStories
from spanwatch.events.grouping.surges import Surges
from spanwatch.events.long_term.novelty import Known
from spanwatch.events.long_term.routines import Routines
from spanwatch.events.long_term.traffic import Excursion, StoredTraffic, Traffic
from spanwatch.events.options import MAX_LATENESS, Options
from spanwatch.events.reporting import fields, volume
from spanwatch.events.reporting.changes import find_changes
from spanwatch.events.reporting.findings import Finding, Subject
from spanwatch.events.reporting.paging import Raised, raise_alerts
from spanwatch.events.reporting.redaction import Redactor
from spanwatch.events.reporting.surges import Describer
from spanwatch.events.state import STATE_VERSION, State, load_state
from spanwatch.records import Document
from spanwatch.signatures import lists_options


class ClosedFrame(NamedTuple):
    alerts: list[Alert]  # Any of the empty frames before it; then its own, the most significant first.
    documents: list[Document]  # Those that were counted, in order: what `restore` must be given.
    refused: list[Refusal]  # Those past a limit, each with a `BadRecord` that names it.
    subjects: list[Subject]  # One for each alert.


class Detector:
    """Finds what surges, stops, shifts or is new in a stream, each from the past alone.

    The same frames always give the same alerts, ids included. Takes `Options`, or their arguments.
    """

    @lists_options(Options)
    def __init__(self, options: Options | None = None, **settings: Any) -> None:
        if options and settings:
            raise TypeError("give either Options or their arguments, not both")
        self.options = options = options or Options(**settings)
        self.last_frame: int | None = None  # The start of the last one that was closed.
        self.tested_frames = 0  # Those closed by this object that were past warm-up.
        self.untested_documents = 0  # In those frames, but from a stream that was not.
        self._tandem = Tandem(options)
        self._traffic = Traffic(options, StoredTraffic())
        self._known = Known()
        self._routines = Routines(options, {})
        self._stories = LiveStories(options, [], [])
        self._mutes = Mutes(options.mute)

    def close_frame(self, start: int, documents: Iterable[Document]) -> ClosedFrame:
        """Count the frame that begins at `start`. Frames come in order, and one that is left out was empty.

        It may also hold documents that came too late for their own frame, up to a day before `start`.
        """
        return next(self.close_frames([(start, documents)]))

    def close_frames(self, frames: Iterable[tuple[int, Iterable[Document]]]) -> Iterator[ClosedFrame]:
        """`close_frame` for each in turn. It reads a little ahead, which makes small frames quicker."""
        return map(self._close, framed(frames))

    def mute(self, phrase: str, until: datetime | float | None = None) -> None:
        """Raise no alert about this phrase in frames that start before `until`. `state` omits mutes."""
        self._mutes.add(phrase, until.timestamp() if isinstance(until, datetime) else until)

    def unmute(self, phrase: str) -> None:
        self._mutes.remove(phrase)

    def excuse(self, start: float, end: float) -> None:
        """Documents could not be received in this period, so that a lack of them is no news."""
        self._traffic.excuse(start, end)

    @property
    def oldest_frame(self) -> int | None:
        """The start of the oldest frame that `restore` needs; less than `history` before the last one."""
        return elder.start if (elder := self._tandem.elder) else None

    @property
    def warming_up(self) -> bool:
        """Whether the next frame can raise no alert, because no stream has a baseline yet."""
        return not (elder := self._tandem.elder) or len(elder.warming_streams) == len(elder.streams)

    @property
    def warming_streams(self) -> list[str | None]:
        """The streams that have been seen, but in too few frames to have a baseline."""
        return elder.warming_streams if (elder := self._tandem.elder) else []

    @property
    def memory(self) -> int:
        """The bytes that the histories hold."""
        return sum(history.nbytes for history in self._tandem.histories)

    def top_phrases(self, limit: int = 10) -> list[Phrase]:
        """The most surprising phrases of the last frame, whether or not they raised an alert."""
        elder = self._tandem.elder
        if not elder or not elder.frames or elder.frame.start != self.last_frame:
            return []
        muted = self._mutes.in_frame(elder.frame.start, elder)
        surges = Surges(elder, muted)
        describer = Describer(elder, surges.corrections.overall, muted)
        phrases: dict[str, Phrase] = {}
        for threshold in (math.log(self.options.false_alerts), math.inf):
            for meme in memes.each() if (memes := surges.memes(threshold)) else ():
                if len(phrases) < limit and meme.observed > meme.expected:
                    phrase = describer.phrase(meme, meme.gradual)
                    phrases.setdefault(phrase.text.casefold(), phrase)
        if self.options.redact:
            return list(map(_redactor(elder).phrase, phrases.values()))
        return list(phrases.values())

    def state(self) -> bytes:
        """All that `restore` needs beside the frames. It holds the names of streams, and no other text."""
        state = State(
            version=STATE_VERSION,
            frame=self.options.frame,
            last_frame=self.last_frame,
            trees=[(history.start, history.frames) for history in self._tandem.histories],
            stories=list(self._stories.live.values()),
            disappearances=self._stories.disappearances,
            traffic=self._traffic.stored(),
            known=self._known,
            routines=self._routines.episodes,
        )
        return msgspec.json.encode(state)

    @classmethod
    def restore(
        cls, options: Options, state: bytes, frames: Iterable[tuple[int, list[Document]]]
    ) -> "Detector":
        """The detector that gave `state`, from the start and `ClosedFrame.documents` of its frames, in order.

        Frames that it doesn't need are skipped. If any that it needs are missing, it raises `BadModel`.
        """
        saved, detector = load_state(state, options), cls(options)
        try:
            detector._traffic = Traffic(options, saved.traffic)
        except (zlib.error, ValueError) as error:
            raise BadModel(f"the detector's state is damaged: {error}") from None
        detector._known, detector._routines = saved.known, Routines(options, saved.routines)
        detector._tandem = tandem = Tandem(options, [start for start, _ in saved.trees])
        first, last = tandem.elder.start if tandem.elder else math.inf, saved.last_frame or 0
        for frame in framed(each for each in frames if first <= each[0] <= last):
            values = fields_of(frame)
            if frame.documents:
                tandem.replay(frame, values)
            if saved.version == 1:  # It has no long-term memory, so that is learned from its frames.
                detector._close_gap(frame.start)
                detector._traffic.add_frame(frame)
                detector._known.add_frame(frame, values, options.frame)
                detector.last_frame = frame.start
        for history, (_, wanted) in zip(tandem.histories, saved.trees, strict=True):
            if history.frames != wanted:
                raise BadModel(
                    f"the detector's state rests on {wanted} frames, but {history.frames} were found"
                )
        detector.last_frame = saved.last_frame
        detector._stories = LiveStories(options, saved.stories, saved.disappearances)
        return detector

    def _close(self, frame: Frame) -> ClosedFrame:
        start, documents, elder = frame.start, frame.received, self._tandem.elder
        end = start + self.options.frame
        if start % self.options.frame or (self.last_frame is not None and start <= self.last_frame):
            raise ValueError(f"{start} is not the start of a frame after the last one")
        if documents and not start - MAX_LATENESS <= documents[0].time <= documents[-1].time < end:
            raise ValueError(
                f"a document's time is after the frame that starts at {start}, or over a day before"
            )
        frame, refused = apply_limits(frame, elder.streams.names if elder else (), self.options)
        raised = self._close_gap(start)
        self.last_frame = start
        self._tandem.expire(start)
        self._routines.expire(start)
        excursions, values = self._traffic.add_frame(frame), fields_of(frame)
        history = self._tandem.add(frame, values) if frame.documents else None
        if history and history.volumes.is_tested:
            self.tested_frames += 1
            self.untested_documents += history.volumes.untested_documents
        raised += self._raise_alerts(start, history, values, excursions)
        alerts = [alert for alert, _ in raised]
        if alerts and self.options.redact:
            alerts = list(map(_redactor(self._tandem.elder).alert, alerts))
        return ClosedFrame(alerts, frame.received, refused, [subject for _, subject in raised])

    def _close_gap(self, end: int) -> list[Raised]:
        """The empty frames since the last one."""
        raised: list[Raised] = []
        if self.last_frame is not None and (first := self.last_frame + self.options.frame) < end:
            for start, frames, excursions in self._traffic.add_gap(first, end):
                self._stories.pass_time(frames - 1)
                raised += self._raise_alerts(start, None, (), excursions)
        return raised

    def _raise_alerts(
        self, start: int, history: History | None, values: Sequence[FieldValues], excursions: list[Excursion]
    ) -> list[Raised]:
        """`history` has just taken in the frame, or is None if the frame has no words."""
        muted, stories = self._mutes.in_frame(start, history), self._stories
        unusual = list(map(volume.key_of, excursions))
        if history:
            unusual += [fields.key_of(field, value) for field, value in history.fields.unusual]
            stories.advance(start, history.frame, history.volumes.clock.activity, unusual)
            findings = self._find_in_text(history, muted) + self._find_in_fields(history, values, muted)
        else:
            stories.advance(start, None, EMPTY_FRAME, unusual)
            findings = []
        if excursions:
            findings += volume.find_volume_changes(excursions, start, history, muted, stories, self._routines)
        return (
            raise_alerts(findings, excursions, stories, start, start + self.options.frame) if findings else []
        )

    def _find_in_text(self, history: History, muted: Muted) -> list[Finding]:
        findings, surges = find_changes(history, muted, self._stories, self._routines), Surges(history, muted)
        if memes := surges.memes(math.log(self.options.false_alerts), self._routines):
            memes = independent_memes(memes, history, muted)
            if len(memes.table):
                findings += Describer(history, surges.corrections.overall, muted).findings(memes)
        return findings

    def _find_in_fields(self, history: History, values: Sequence[FieldValues], muted: Muted) -> list[Finding]:
        novelties = self._known.add_frame(history.frame, values, self.options.frame)
        if novelties or history.fields.surges or history.fields.shifts:
            return fields.FieldReporter(history, muted, self._routines).findings(novelties)
        return []


def _redactor(history: History | None) -> Redactor:
    if not history:
        return Redactor(())
    store = history.store
    first, end = store.frame_starts.used[-2:].tolist()
    return Redactor(map(store.document, range(first, end)), map(store.document, reversed(range(first))))


def warm_up() -> None:
    """Load every kernel, and the tables for characters past Latin-1, so that no frame waits for them."""
    # So short a half-life that a rise is soon a gradual one, and so little memory that its tables must grow.
    detector = Detector(frame=1, mute="muted", half_life=16, memory="1MB")
    for second in range(40):
        texts = [f"{'steady' if second < 20 else 'sudden news'} {n}" for n in range(40)] + ["“copy”"] * 3
        documents = [Document(text, second, None, "ab"[n % 2]) for n, text in enumerate(texts)]
        documents[0].watched = {"field": [second // 30] * 9}
        detector.close_frame(second, documents)
