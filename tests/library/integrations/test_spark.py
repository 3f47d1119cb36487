import sys

import pytest

from tests.library.labeling.examples import trained


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_labeling_log_parsing_and_masking_on_local_spark(tmp_path, monkeypatch):
    from pyspark.sql import SparkSession

    from spanwatch.integrations import spark

    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    model = trained([(f"sent to {city} by", [(8, 12, "city")]) for city in ("Oslo", "Rome")] * 3)
    options = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1",
    }
    with SparkSession.builder.master("local[1]").config(map=options).getOrCreate() as session:
        rows = [
            ("sent to Lima by", 4155550132),
            ("2024-03-07 09:05:00 WARN no mail for ann@example.com", None),
            (None, None),
        ]
        table = session.createDataFrame(rows, "body string, phone bigint")
        labeled = spark.label(table, model, text_field="body", confidence=True).collect()
        parsed = spark.parse_logs(table, text_field="body").collect()
        masked = spark.mask(table, text_field="body").collect()
        pivoted = spark.mask(table.toDF("text", "ann@example.com")).collect()
    assert list(pivoted[0].asDict()) == ["text", "<email>"]
    assert [(span.label, span.text) for span in labeled[0].spans] == [("city", "Lima")]
    assert (labeled[0].phone, labeled[2].spans) == (4155550132, [])
    assert (parsed[1].level, parsed[1].template, parsed[1].time.timestamp()) == (
        "WARN",
        "no mail for <*>",
        1709802300,
    )
    assert [tuple(row) for row in masked] == [
        ("sent to Lima by", None),
        ("2024-03-07 09:05:00 WARN no mail for <email>", None),
        (None, None),
    ]
