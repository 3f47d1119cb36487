import itertools

import msgspec
import pytest

from spanwatch import Detector, Document, detect_events, find_stories
from spanwatch.events.reporting.redaction import REDACTED, Redactor
from tests.library.events.streams import DAY, START, background, frame_of

ENDINGS = ["again", "today", "sadly", "now", "twice", "here", "too", "already", "still", "there"]
PRIVATE = "Zelda Quimby zq@example.org paid with 4111 1111 1111 1111"


def shown(phrase, texts, authors=(None,)):
    pairs = zip(texts, itertools.cycle(authors))
    return Redactor(Document(text, 0, author=author) for text, author in pairs).text(phrase) == phrase


def holding(phrase):
    return [f"{phrase} {ending}" for ending in ENDINGS]


def test_a_phrase_needs_ten_different_texts():
    assert shown("Bags lost", holding("bags  LOST"))
    assert shown("error 503", holding("error 503"))
    assert shown("行李丢失", [f"我的行李丢失了{ending}" for ending in ENDINGS])
    assert not shown("bags lost", holding("bags lost")[:9] * 5)
    assert not shown("Ann", holding("planned"))


def test_a_message_logged_again_with_another_time_or_id_is_one_text():
    assert not shown("Zelda Quimby", [f"12:00:{n} req-{n}f3a Zelda Quimby paid" for n in range(50)])


def test_ten_texts_need_ten_authors():
    assert shown("Zelda Quimby", holding("Zelda Quimby"), "abcdefghij")
    assert not shown("Zelda Quimby", holding("Zelda Quimby"), "abcdefghi")


def test_a_whole_text_is_never_shown():
    assert not shown("bags lost", [*holding("bags lost"), "Bags lost!"])


@pytest.mark.parametrize("phrase", ["zq@example.org", "@zelda", "call 555 0142", "4111 1111"])
def test_an_identifier_is_never_shown(phrase):
    assert not shown(phrase, holding(phrase))


def everything_written(documents, redact):
    """Alerts, stories with their curves, and the phrases that become metrics."""
    detector, top_phrases = Detector(frame="1d", redact=redact), []
    for day, frame in itertools.groupby(sorted(documents, key=lambda d: d.time), lambda d: d.time // DAY):
        detector.close_frame(int(day * DAY), frame)
        top_phrases += detector.top_phrases()
    alerts = list(detect_events(documents, "1d", redact=redact))
    assert alerts
    stories = find_stories(documents, "1d", redact=redact)
    return msgspec.json.encode([alerts, stories, top_phrases]).decode() + detector.state().decode()


@pytest.mark.parametrize(
    "private",
    [
        [Document(PRIVATE, START + 10 * DAY + n, n) for n in range(12)],
        [Document(f"{n} {PRIVATE}", START + 10 * DAY + n, n) for n in range(12)],
        [Document(PRIVATE, START + day * DAY + n, n) for day in range(24) for n in range(30)],
    ],
    ids=["copies", "numbered copies", "copies that stop"],
)
def test_nothing_that_the_detector_writes_holds_a_private_message(private):
    documents = background(30) + private
    assert "Quimby" in everything_written(documents, redact=False)
    written = everything_written(documents, redact=True)
    assert REDACTED in written
    assert not [word for word in ("zelda", "quimby", "example.org", "4111 ") if word in written.lower()]


def test_a_common_complaint_keeps_its_phrase():
    texts = [f"{start} bags lost {end}" for start, end in zip(ENDINGS, reversed(ENDINGS), strict=True)]
    (alert,) = detect_events(background(11) + frame_of(10, texts), "1d", redact=True)
    assert alert.phrases[0].text == "bags lost"


def test_a_story_counts_a_hidden_phrase_as_it_would_a_shown_one():
    documents = background(11) + frame_of(10, [PRIVATE] * 12)
    (plain,), (hidden,) = (find_stories(documents, "1d", redact=redact) for redact in (False, True))
    assert hidden.phrases[0] == msgspec.structs.replace(plain.phrases[0], text=REDACTED)
    assert hidden.document_ids == plain.document_ids
