"""What the detector shows Prometheus."""

import time

import pytest

from spanwatch.events import Options
from spanwatch_services.detector.alert_metrics import AlertMetrics


@pytest.mark.parametrize(("redact", "shown"), [(False, "call Zebulon"), (True, "")])
def test_redact_also_hides_the_phrases_that_the_last_detector_showed(redact, shown):
    metrics, now = AlertMetrics(Options(redact=redact), grace=0), time.time()
    metrics.announce_again([(("a", "event", "call Zebulon", "chat", "local"), now)], now)
    (sample,) = (sample for family in metrics.collect() for sample in family.samples)
    assert (sample.labels["story"], sample.labels["phrase"]) == ("a", shown)
