"""Phrases that surge or stop in a stream of documents, and passages that documents share."""

from spanwatch.events.alerts import Alert, Example, Phrase
from spanwatch.events.archive import Archive, Scan, detect_events, find_stories
from spanwatch.events.detector import ClosedFrame, Detector, oldest_frame_of, warm_up
from spanwatch.events.options import Options
from spanwatch.events.retrospective import Story
from spanwatch.events.reuse import Passage, Place, find_reuse
from spanwatch.events.spool import spooled_frames

__all__ = [
    "Alert",
    "Archive",
    "ClosedFrame",
    "Detector",
    "Example",
    "Options",
    "Passage",
    "Phrase",
    "Place",
    "Scan",
    "Story",
    "detect_events",
    "find_reuse",
    "find_stories",
    "oldest_frame_of",
    "spooled_frames",
    "warm_up",
]
