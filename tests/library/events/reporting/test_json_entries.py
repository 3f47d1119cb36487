import json

import pytest

from spanwatch.events.frames.documents import as_documents
from spanwatch.events.reporting.quoting import example
from spanwatch.log_templates import LogParser

ENTRY = json.dumps({"level": "error", "msg": 'no "cart" for 10.0.0.7', "status": 502})


def shown(line, value=""):
    (document,) = as_documents([LogParser().parse([line])[0] | {"time": 1.7e9}])
    return example(document, line.find(value)).text


@pytest.mark.parametrize("line", [ENTRY, json.dumps({"log": ENTRY + "\n", "stream": "stderr"})])
def test_an_example_shows_the_message_and_then_the_values(line):
    assert shown(line) == 'no "cart" for 10.0.0.7 status=502'


@pytest.mark.parametrize("line", ['{"status": 502, "path": "/cart"}', "{main} no cart", f"INFO got {ENTRY}"])
def test_any_other_entry_is_shown_as_written(line):
    assert shown(line) == line


def test_a_long_entry_is_cut_around_the_value_that_alerted():
    line = json.dumps({"msg": "done", **{f"field_{n}": f"value-{n}" for n in range(30)}, "pod": "web-7"})
    assert shown(line, "web-7").endswith(" pod=web-7")
