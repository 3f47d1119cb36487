"""Stored data of an earlier format, rewritten as the present one."""

from typing import Any

import msgspec
import numpy as np

from spanwatch.labeling.confidence.calibration import new_fit, observe
from spanwatch.labeling.confidence.features import LOG_LENGTH, LOG_ODDS, ONE, SIGNS
from spanwatch.labeling.envelope import Array

_SIGNS_OF_2 = 6


def _snapshot_from_1(stored: dict[str, Any]) -> None:
    """Format 1 mapped a span's bin position to its confidence along a curve, and knew no taught words."""
    positions, shares = msgspec.convert(stored.pop("curve"), Array).read(np.float64, 2, -1, low=0, high=100)
    spans = np.full(len(shares), 1_000 / max(len(shares), 1))
    stored["signs"] = Array.of(_fit_to(positions, shares, spans)[0])
    stored["taught"] = Array.of(np.empty(0, np.uint64))


def _model_from_1(stored: dict[str, Any]) -> None:
    """Format 1 counted spans in bins: those found, those right, and the sum of their positions."""
    for generation in stored["generations"]:
        bins = msgspec.convert(generation["running"][1], Array).read(np.float64, 24, 3, low=0, high=1e18)
        middles = np.arange(24) + 0.5  # Each bin began with half a span at the posterior's own word for it.
        priors = np.c_[np.ones(24), 1 / (1 + np.exp(4 - middles / 1.5)), middles] / 2
        spans, right, positions = (bins + priors).T
        generation["running"][1] = Array.of(_fit_to(positions / spans, right / spans, spans))


def _fit_to(positions: np.ndarray, shares: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """On the log odds alone, of which a position is 1.5 times the excess over -4."""
    fit, signs = new_fit(), np.zeros(SIGNS, np.float32)
    fit[0, LOG_LENGTH:] = 0
    fit[1 : 1 + LOG_LENGTH] *= 100  # Let the stored data decide.
    for _ in range(20):
        for position, share, count in zip(positions, shares, spans, strict=True):
            signs[[ONE, LOG_ODDS]] = 1, min(position, 24) / 1.5 - 4
            observe(fit, signs, min(share, 1.0), count / 20)
    return fit[: 1 + _SIGNS_OF_2, :_SIGNS_OF_2]


def _snapshot_from_2(stored: dict[str, Any]) -> None:
    """Format 2 had fewer signs, which asked only whether a word had been taught, and not how often."""
    weights = msgspec.convert(stored["signs"], Array).read(np.float64, _SIGNS_OF_2)
    taught = msgspec.convert(stored["taught"], Array).read(np.uint64, -1)
    stored["signs"] = Array.of(np.pad(weights, (0, SIGNS - _SIGNS_OF_2)))
    stored["taught_counts"] = Array.of(np.ones((len(taught), 4), np.int8))


def _model_from_2(stored: dict[str, Any]) -> None:
    """The new signs start with no weight, so confidence stays as it was until more is learned."""
    for generation in stored["generations"]:
        old = msgspec.convert(generation["running"][1], Array).read(np.float64, 1 + _SIGNS_OF_2, _SIGNS_OF_2)
        fit = new_fit()
        fit[0], fit[: len(old), :_SIGNS_OF_2] = 0, old
        generation["running"][1] = Array.of(fit)


SNAPSHOT_MIGRATIONS = [_snapshot_from_1, _snapshot_from_2]
MODEL_MIGRATIONS = [_model_from_1, _model_from_2]
