"""Tables in, tables out. Each function takes pandas, polars or Arrow, and answers in the same library.

A column `row` or `rows` names rows of the input: by their labels in pandas' index, and else by position.
"""

from spanwatch.tables.alerts import detect_events, documents, find_stories
from spanwatch.tables.logs import parse_logs
from spanwatch.tables.masks import mask
from spanwatch.tables.spans import label, training_records

__all__ = ["detect_events", "documents", "find_stories", "label", "mask", "parse_logs", "training_records"]
