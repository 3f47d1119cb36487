import gzip
import io
import json
import sys
from datetime import UTC, date, datetime, time
from types import SimpleNamespace

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from spanwatch.errors import SpanwatchError
from spanwatch.formats import BadLine, read_batches, read_documents, read_unlabeled
from spanwatch.parsing import Fields
from spanwatch.records import Document
from tests.library.formats.examples import labeled

WHEN = datetime(2024, 3, 7, 9, 5)
SECONDS = 1709802300.0


def workbook(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def parquet(metadata=None, **columns):
    pq.write_table(pa.table(columns, metadata=metadata), saved := io.BytesIO())
    return saved.getvalue()


def test_a_workbook_with_a_title_several_sheets_and_typed_cells(file, caplog):
    header = [None, "ID", "Time", "Text"]
    content = workbook(
        notes=[["read me"]],
        march=[[], [None, "Tickets"], header, [None, 1, WHEN, "down"], [], [None, 2, 45358.378472222, 404]],
        april=[header, [None, 3, "7 Mar 2024 09:05", "up"]],
    )
    batches = list(read_batches(file("a.xlsx", content), "documents"))
    assert [record for batch in batches for record in batch.records] == [
        Document("down", SECONDS, 1),
        Document("404", SECONDS, 2),
        Document("up", SECONDS, 3),
    ]
    assert [(batch.file[-7:], list(batch.lines)) for batch in batches] == [
        ("'march'", [4, 6]),
        ("'april'", [2]),
    ]
    assert "the sheet 'notes' has no column 'text'" in caplog.text
    with pytest.raises(BadLine, match="no column is named 'body'"):
        list(read_documents(file("a.xlsx", content), fields=Fields(text="body")))


def test_a_date_and_a_time_of_day_in_two_columns(file):
    for path in (
        file("a.csv", "Date,Time,Text\n2024-03-07,9:05 AM,down\n"),
        file("a.xlsx", workbook(a=[["Date", "Time", "Text"], [date(2024, 3, 7), time(9, 5), "down"]])),
    ):
        assert list(read_documents(path)) == [Document("down", SECONDS)]


def test_parquet_with_nulls_zones_and_nested_fields(file, monkeypatch):
    content = parquet(log=[{"line": "down"}], time=[WHEN.replace(tzinfo=UTC)], Level=["ERROR"], stream=[None])
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content)))
    for path in (file("a.parquet", content), file("a.parquet.gz", gzip.compress(content)), "-"):
        found = read_documents(path, fields=Fields(text="log.line", timezone="Asia/Tokyo"))
        assert list(found) == [Document("down", SECONDS, level="ERROR")]
    records = read_unlabeled(file("b.parquet", parquet(text=["a", None], at=[WHEN, None])))
    assert [json.loads(record.body) for record in records] == [
        {"text": "a", "at": "2024-03-07T09:05:00"},
        {"text": "", "at": None},
    ]
    with pytest.raises(SpanwatchError, match=r"can't read .*c\.parquet as Parquet"):
        list(read_unlabeled(file("c.parquet", content[:-9])))


def test_parquet_from_a_spreadsheet_has_empty_rows_and_counts_days(file):
    path = file("a.parquet", parquet(text=[None, "down"], time=[None, 45358.25]))
    with pytest.raises(BadLine, match=r"line 2: .* count of days"):
        list(read_documents(path))
    assert list(read_documents(path, fields=Fields(time_format="excel"))) == [Document("down", 1709791200.0)]


def test_labeled_parquet_and_excel(file):
    features = {"ner_tags": {"feature": {"names": ["O", "B-place"], "_type": "ClassLabel"}}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    for content in (
        parquet(metadata, tokens=[["in", "Oslo"]], ner_tags=[[0, 1]]),
        parquet(text=["in Oslo"], spans=[[{"start": 3, "end": 7, "label": "place"}]]),
        workbook(a=[["Text"], ["in [Oslo](place)"]]),
    ):
        assert labeled(file("a", content)) == [("in Oslo", [("Oslo", "place")])]


def test_a_missing_package_is_named_with_its_extra(file, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(SpanwatchError, match=r"spanwatch\[excel\]"):
        list(read_unlabeled(file("a.xlsx", workbook(a=[["text"]]))))


def test_rows_of_several_lines_keep_their_numbers_across_chunks(file):
    path = file("a.csv", "id,text\n" + "".join(f'{n},"a\n\n{"b" * 90}"\n' for n in range(9000)))
    batches = list(read_batches(path, "unlabeled"))
    assert [line for batch in batches for line in batch.lines] == list(range(2, 27002, 3))
    assert len(batches) > 2


@pytest.mark.parametrize(("last", "month"), [("13/03/2024", 3), ("03/13/2024", 7)])
@pytest.mark.parametrize("is_pipe", [False, True])
def test_the_last_date_of_a_file_settles_the_order_of_the_first(file, monkeypatch, last, month, is_pipe):
    content = "time,text\n" + f"07/03/2024 09:05,{'a' * 200}\n" * 3000 + f"{last},b\n"
    monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=io.BytesIO(content.encode())))
    documents = list(read_documents("-" if is_pipe else file("a.csv", content)))
    assert [datetime.fromtimestamp(each.time, UTC).month for each in documents] == [month] * 3000 + [3]


def test_a_file_that_does_not_settle_the_order_is_refused(file):
    with pytest.raises(BadLine, match=r"line 2: nothing shows which number .* is the day"):
        list(read_documents(file("a.csv", "time,text\n07/03/2024,a\n08/03/2024,b\n")))


def test_a_wrong_encoding_is_not_reported_as_an_unsettled_date(tmp_path):
    (tmp_path / "a.csv").write_bytes("time;text\n07.03.2024;a\n08.03.2024;ä\n13.03.2024;b\n".encode("cp1252"))
    with pytest.raises(BadLine, match=r"line 3: .* name its encoding"):
        list(read_documents(tmp_path / "a.csv"))


def test_the_suggested_time_formats_have_the_dates_own_separator(file):
    with pytest.raises(BadLine, match=r"such as '%d\.%m\.%Y %H:%M'"):
        list(read_documents(file("a.csv", "time,text\n07.03.2024 09:05,a\n")))
