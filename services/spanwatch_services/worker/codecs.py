"""The message format of each topic, by the settings."""

from spanwatch.parsing.codecs import Codec, JsonCodec, RawTextCodec
from spanwatch_services.settings.settings import Settings


def input_codec(settings: Settings, role: str) -> Codec:
    """For the topic that a service reads. A training record has spans, so it is never raw text."""
    return RawTextCodec() if settings.raw and role != "training" else JsonCodec()


def output_codec(settings: Settings, role: str) -> Codec:
    """For labeled records, records for review, or alerts."""
    return JsonCodec()
