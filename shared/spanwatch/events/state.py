"""What a detector stores beside its frames. Histories are not in it: they are rebuilt from the frames."""

import msgspec

from spanwatch.errors import BadModel, SpanwatchError
from spanwatch.events.grouping.stories import LiveStory
from spanwatch.events.long_term.novelty import Known
from spanwatch.events.long_term.routines import Episode
from spanwatch.events.long_term.traffic import StoredTraffic
from spanwatch.events.options import Options

STATE_VERSION = 2


class _Version(msgspec.Struct):
    version: int


class State(_Version):
    frame: int
    last_frame: int | None
    trees: list[tuple[int, int]]  # When each history began, and its number of frames.
    stories: list[LiveStory]
    disappearances: list[int] = msgspec.field(name="stops")
    # Format 1 has none of these.
    traffic: StoredTraffic = msgspec.field(default_factory=StoredTraffic)
    known: Known = msgspec.field(default_factory=Known)
    routines: dict[int, list[Episode]] = {}


def load_state(state: bytes, options: Options) -> State:
    try:
        version = msgspec.json.decode(state, type=_Version).version
        if not 1 <= version <= STATE_VERSION:
            raise BadModel(
                f"the detector's state has format {version}; this release reads 1 to {STATE_VERSION}"
            )
        saved = msgspec.json.decode(state, type=State)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BadModel(f"the detector's state is damaged: {error}") from None
    if saved.frame != options.frame:
        raise SpanwatchError(
            f"the detector's state has frames of {saved.frame} s, not {options.frame} s; "
            "set the frame back, or start afresh under another name"
        )
    return saved
