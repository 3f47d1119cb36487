"""The detector's stored position, when the topics that it reads change."""

from types import SimpleNamespace

from spanwatch.parsing import STANDARD
from spanwatch_services.detector.frame_log import FrameLog, Position
from spanwatch_services.detector.frame_recovery import position_of, sources_of
from spanwatch_services.kafka.cluster import Topic
from spanwatch_services.kafka.subscription import Inputs, Subscription
from spanwatch_services.offsets import Fingerprint
from spanwatch_services.worker.service import Takeover
from tests.services.detector import stored_sample
from tests.services.detector.offline import Message


def reading(*names, committed=()):
    """Each topic has two partitions, and its name as its id."""
    subscription = Subscription(",".join(names), names)
    inputs = Inputs(subscription, {name: Topic(name, name, {0: 999, 1: 999}, 0) for name in names})
    return Takeover(None, inputs, subscription.join(dict(committed)), 0, lambda: None)


def resumed(position, takeover):
    return position_of(SimpleNamespace(found=SimpleNamespace(position=position)), takeover)


def test_a_topic_keeps_its_place_as_others_are_added_and_dropped():
    alone = Position("b", {0: 5, 1: 7}, {1: [60.0]}, "b", {1: Fingerprint(6, 60, 1)})
    three = reading("a", "b", "c", committed={"c": {0: 3}})
    among_three = resumed(alone, three)
    assert three.inputs.split(among_three.offsets) == {"a": {}, "b": {0: 5, 1: 7}, "c": {0: 3}}
    assert resumed(resumed(among_three, reading("b", "c")), reading("b")) == alone


def test_frames_of_format_1_open_among_several_topics():
    sample = stored_sample.load(stored_sample.SAMPLES / "frames-1.msgpack.xz")
    messages = [Message(value, 0, offset, key) for offset, (key, value) in enumerate(sample.stored)]
    frames = FrameLog("spanwatch.frames", "frames", 8000, lambda: messages)
    takeover = reading("added", "documents")
    position = position_of(frames, takeover)
    assert takeover.inputs.split(position.offsets) == {"added": {}, "documents": {0: 165, 1: 165}}
    *_, (_, open_frame) = frames.read()
    places = {source.origin[:2] for source in sources_of(open_frame, position, STANDARD)}
    assert places == {("documents", 0), ("documents", 1)}
