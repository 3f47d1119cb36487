import pytest

from spanwatch import SpanwatchError
from spanwatch.parsing import STANDARD
from spanwatch_services.cli.commands.send import _lines


def lines_sent(path, format=None):
    batches = _lines("orders", [str(path)], {"format": format, "encoding": None, "fields": STANDARD})
    return [line for batch in batches for line in batch.records]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", b"id,note\n1,call me\n"),
        ("a.txt", b"id\ttext\n1\tcall me\n"),
        ("a.json", b'[\n  {"text": "call me"}\n]\n'),
        ("a.parquet", b"PAR1\x15\x04\n"),
    ],
)
def test_a_file_whose_lines_are_not_records_is_not_sent_to_a_topic_with_no_role(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(SpanwatchError, match="send test FILE --test-topic orders"):
        lines_sent(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "format", "lines"),
    [
        ("a.log", None, [b"[INFO] started, at last", b"[INFO] stopped"]),
        ("a.json", None, [b'{"note": "a"}', b'{"note": "b"}']),
        ("a.csv", "lines", [b"id,note", b"1,call me"]),
    ],
)
def test_lines_go_unchanged_to_a_topic_with_no_role(tmp_path, name, format, lines):
    (tmp_path / name).write_bytes(b"\n".join(lines))
    assert lines_sent(tmp_path / name, format) == lines
