"""One odd document among ordinary ones, which take the fast path."""

import pytest

from spanwatch.parsing import Fields
from spanwatch.parsing.json_object import MAX_JSON_DEPTH
from spanwatch.parsing.parser import Parser, encode
from spanwatch.records import Document, Span
from tests.library.parsing.test_batches import assert_same

PLAIN = b'{"text":"a","time":1700000000%b}'


@pytest.mark.parametrize(
    "value",
    [
        *(
            PLAIN % more
            for more in (b"", b',"stream":" \xc3\xa9 "', b',"stream":1', b',"id":1e999', b',"a":1')
        ),
        *(PLAIN % more for more in (b',"id":"\xff"', b',"id":{"\xff":1}', b',"\xff":1', b',"stream":"\xc3"')),
        *(PLAIN % more for more in (b',"text":"\xed\xa0\x80"', rb',"text":"\udc00"', b',"time":"\xff"')),
        b'{"text":"\xff","text":"a","time":1700000000}',
        PLAIN % (b',"id":' + b"[" * MAX_JSON_DEPTH + b"]" * MAX_JSON_DEPTH),
        b"\xef\xbb\xbf" + PLAIN % b"",
        b"",
        None,
    ],
    ids=range(17),
)
def test_a_message_among_ordinary_documents_is_judged_as_it_is_alone(value):
    for parser in (Parser(), Parser(max_bytes=35)):
        assert_same(parser, [PLAIN % b"", value, PLAIN % b""])


@pytest.mark.parametrize(
    ("more", "details"),
    [
        (b',"author":"ann","level":"ERROR"', {"author": "ann", "level": "ERROR"}),
        (b',"author":7,"level":50,"template_id":3', {"author": "7", "level": "50", "template_id": "3"}),
        (b',"author":{"id":7},"template":""', {"author": '{"id":7}'}),
        (b',"template":"<*>","replaces":["x"]', {"template": "<*>", "replaces": ["x"]}),
        (b',"spans":[{"start":0,"end":1,"label":"ip"}]', {"spans": [Span(0, 1, "ip")]}),
        (b',"spans":[{"trace":1}],"level":[],"author":1e999,"replaces":4', {}),
        (b',"status":503,"other":1', {"watched": {"status": 503}}),
    ],
)
def test_a_document_keeps_the_details_that_have_the_right_shape(more, details):
    fields = Fields(watch=("status",))
    parser, wanted = Parser(fields), Document("a", 1700000000, **details)
    assert parser.document(PLAIN % more) == parser.document(encode(wanted, fields)) == wanted
    assert parser.document_batch([PLAIN % more]).records == [wanted]
