import gzip

import pytest

from spanwatch.parsing.codecs import RawTextCodec


@pytest.mark.parametrize(
    ("message", "text"),
    [
        ("café in Köln".encode("latin-1"), "caf\ufffd in K\ufffdln"),
        ("cut in two 漢".encode()[:-1], "cut in two \ufffd"),
        (b"\xef\xbb\xbfok \xff", "ok \ufffd"),
    ],
)
def test_a_stray_byte_is_replaced(message, text):
    assert RawTextCodec().decode([message]) == [{"text": text}]


@pytest.mark.parametrize(
    "message",
    ["disk full".encode("utf-16"), "диск полон".encode("cp1251"), gzip.compress(bytes(range(256)), mtime=0)],
)
def test_another_encoding_is_refused(message):
    assert RawTextCodec().decode([message])[0].reason == "invalid_utf8"
