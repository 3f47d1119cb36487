"""Trend detection in plain Python, after SigniTrend: z-scores of words and word pairs in daily frames."""

import json
import math
import re
from collections import Counter
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path

WORD = re.compile(r"[\u3400-\u9fff]|[^\W_\u3400-\u9fff]+")  # A Chinese character is a word.
_KEPT = 0.5 ** (1 / 7)  # Of the averages, from one frame to the next.
_FEWEST_DOCUMENTS = 3
_THRESHOLD = 3


def count_trends(path: Path) -> int:
    """How often a term's share of a day's documents stood out from its moving mean and variance."""
    averages: dict[str, tuple[float, float, int]] = {}  # The share, its square, and the frame of both.
    trends = 0
    with path.open(encoding="utf-8") as lines:
        days = groupby(map(json.loads, lines), lambda row: datetime.fromisoformat(row["time"]).date())
        for frame, (_, rows) in enumerate(days):
            texts = [row["text"] for row in rows]
            mass, noise = 1 - _KEPT**frame, 2 / len(texts)
            for term, documents in _document_counts(texts).items():
                share = documents / len(texts)
                mean = square = 0.0
                if past := averages.get(term):
                    fading = _KEPT ** (frame - past[2] - 1)
                    mean, square = past[0] * fading, past[1] * fading
                if documents >= _FEWEST_DOCUMENTS and frame:
                    deviation = math.sqrt(max(0, square / mass - (mean / mass) ** 2))
                    trends += share >= mean / mass + _THRESHOLD * (deviation + noise)
                averages[term] = (
                    share + _KEPT * (mean - share),
                    share * share * (1 - _KEPT) + _KEPT * square,
                    frame,
                )
    return trends


def _document_counts(texts: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for text in texts:
        words = WORD.findall(text.lower())
        terms = set(words)
        terms.update(map(" ".join, pairwise(words)))
        counts.update(terms)
    return counts
