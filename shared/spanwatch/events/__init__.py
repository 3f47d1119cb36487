"""Alerts on what surges, stops, shifts or is new in a stream of documents."""

from spanwatch.events.alerts import Alert, Example, Phrase
from spanwatch.events.batch.archive import Archive, Scan, detect_events, find_stories
from spanwatch.events.batch.spool import spooled_frames
from spanwatch.events.batch.story import Story
from spanwatch.events.detector import ClosedFrame, Detector, warm_up
from spanwatch.events.options import Options

__all__ = [
    "Alert",
    "Archive",
    "ClosedFrame",
    "Detector",
    "Example",
    "Options",
    "Phrase",
    "Scan",
    "Story",
    "detect_events",
    "find_stories",
    "spooled_frames",
    "warm_up",
]
