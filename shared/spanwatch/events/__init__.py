"""Phrases that surge or stop in a stream of documents, and passages that documents share."""

from spanwatch.events.alerts import Alert, Example, Phrase
from spanwatch.events.detector import ClosedFrame, Detector, oldest_frame_of, warm_up
from spanwatch.events.options import Options

__all__ = ["Alert", "ClosedFrame", "Detector", "Example", "Options", "Phrase", "oldest_frame_of", "warm_up"]
