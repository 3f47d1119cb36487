from spanwatch import find_stories
from tests.library.events.streams import background, frame_number, frame_of, leads, planted


def span(story):
    return [frame_number(time) for time in (story.onset, story.peak, story.end)]


def test_a_story_is_one_entry_from_before_its_first_alert_to_after_its_last():
    own = [d for n, count in enumerate([2, 12, 40, 9, 2], 20) for d in planted(n, "bridge closed", count)]
    (story,) = find_stories(background(40) + own + planted(35, "bridge closed", 1), "1d")
    assert (leads([story]), span(story)) == (["bridge closed"], [20, 22, 25])
    assert sorted(story.document_ids) == sorted(d.id for d in own)
    assert story.documents == story.phrases[0].documents == 65


def test_a_document_is_in_at_most_one_story():
    both = planted(20, "bridge closed so trains late", 2)
    documents = background(30) + planted(20, "bridge closed", 30) + planted(20, "trains late", 15) + both
    first, second = find_stories(documents, "1d")
    assert (first.documents, second.documents) == (32, 15)
    assert set(first.document_ids).isdisjoint(second.document_ids)


def test_a_story_in_the_first_frame_is_found_with_hindsight():
    (story,) = find_stories(background(20) + planted(0, "opening night", 15), "1d")
    assert (leads([story]), span(story)) == (["opening night"], [0, 0, 1])


def test_a_change_lasts_until_the_phrase_is_back():
    beats = [d for n in [*range(40), *range(52, 60)] for d in frame_of(n, ["backup done"])]
    (story,) = find_stories(background(60) + beats, "1d")
    assert (story.kind, span(story), story.document_ids) == ("change", [40, 40, 52], [])
