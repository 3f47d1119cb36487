"""Documents with no other keys take a shortcut of their own, which must give what the long way does."""

import pytest

from spanwatch.parsing.json_object import MAX_JSON_DEPTH
from spanwatch.parsing.parser import Parser
from tests.library.parsing.test_batches import assert_same

BARE = b'{"text":"a","time":1700000000%b}'


@pytest.mark.parametrize(
    "value",
    [
        *(
            BARE % more
            for more in (b"", b',"stream":" \xc3\xa9 "', b',"stream":1', b',"id":1e999', b',"a":1')
        ),
        *(BARE % more for more in (b',"id":"\xff"', b',"id":{"\xff":1}', b',"\xff":1', b',"stream":"\xc3"')),
        *(BARE % more for more in (b',"text":"\xed\xa0\x80"', rb',"text":"\udc00"', b',"time":"\xff"')),
        b'{"text":"\xff","text":"a","time":1700000000}',
        BARE % (b',"id":' + b"[" * MAX_JSON_DEPTH + b"]" * MAX_JSON_DEPTH),
        b"\xef\xbb\xbf" + BARE % b"",
        b"",
        None,
    ],
    ids=range(17),
)
def test_a_message_among_bare_documents_is_judged_as_it_is_alone(value):
    for parser in (Parser(), Parser(max_bytes=35)):
        assert_same(parser, [BARE % b"", value, BARE % b""])
