"""A sample of the frames topic, as one format stored it. Every later release must resume from it.

Once a format has been released, its sample never changes. To write one for a new format:

    python -m tests.services.detector.stored_sample
"""

import lzma
from pathlib import Path

import msgspec

from spanwatch_services.detector.frame_log import FORMAT
from tests.services.detector.offline import Offline
from tests.services.detector.support_desk import frames

SAMPLES = Path(__file__).parent / "samples"
SETTINGS = {"partitions": 2, "max_message_bytes": 8000, "max_streams": 3}


class Sample(msgspec.Struct):
    stored: list[tuple[bytes, bytes | None]]
    read: list[dict]  # The documents before the checkpoint.
    rest: list[dict]
    story: str


def load(path):
    return msgspec.msgpack.decode(lzma.decompress(path.read_bytes()), type=Sample)


def make():
    """Five closed frames, one with a refused document; a live story; and half of an open frame."""
    stream, site = frames(0, 6, loud=(4, 5)), Offline(**SETTINGS)
    stream[100]["stream"] = "one too many"
    site.send(stream[:300])
    site.fall_silent()
    site.send(stream[300:330])
    site.turn(seconds=5)
    sample = Sample(site.stored, stream[:330], stream[330:], site.alerts[0]["story"])
    return lzma.compress(msgspec.msgpack.encode(sample))


if __name__ == "__main__":
    SAMPLES.mkdir(exist_ok=True)
    (SAMPLES / f"frames-{FORMAT}.msgpack.xz").write_bytes(make())
