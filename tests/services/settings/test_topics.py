import pytest

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.settings import Settings


@pytest.mark.parametrize(
    ("topics", "problem"),
    [
        ("logs-*", r"a regular expression that starts with \^"),
        ("a,,b", "names of topics with commas between"),
        ("^logs-(", "not a regular expression"),
        ("orders,spanwatch.labeled", "must all differ"),
    ],
)
def test_a_bad_list_or_pattern_is_refused(topics, problem):
    with pytest.raises(SpanwatchError, match=problem):
        Settings(test_topic=topics)


def test_a_listed_topic_has_its_role():
    settings = Settings(documents_topic="a, b,a")
    assert (settings.listed("documents"), settings.role("b")) == (["a", "b"], "documents")
