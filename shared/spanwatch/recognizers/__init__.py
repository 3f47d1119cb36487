"""Find values that have a known form, such as numbers, times, addresses and keys, with no training."""

from spanwatch.recognizers.kinds import KINDS, Checksum, Kind
from spanwatch.recognizers.scanner import Matches, Scanner

__all__ = ["KINDS", "Checksum", "Kind", "Matches", "Scanner"]
