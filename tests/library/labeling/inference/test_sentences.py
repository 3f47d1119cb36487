import random

from spanwatch import Span, TrainingRecord
from tests.library.labeling.examples import marks, trained


def sentences(count, seed):
    rng, records = random.Random(seed), []
    for _ in range(count):
        name = "".join(rng.choices(["ka", "lo", "mi", "su", "te"], k=3)).title()
        form = rng.choice(["{} is sunny.", "We flew to {}.", "Is {} far?", "Prices rose.", "They agreed!"])
        start = form.find("{")
        records.append(
            TrainingRecord(form.format(name), [Span(start, start + 6, "place")] if start >= 0 else [])
        )
    return records


def paragraph(records):
    text, spans = "", []
    for record in records:
        spans += [Span(span.start + len(text), span.end + len(text), span.label) for span in record.spans]
        text += record.string + " "
    return TrainingRecord(text, spans)


def test_a_paragraph_is_labeled_as_its_sentences_are():
    model, test = (
        trained(sentences(300, 0)),
        [paragraph(sentences(size, size)) for size in (0, 12, 1, 0, 30, 0)],
    )
    strings = [record.string for record in test]
    found = model.label_batch(strings, confidence=True)
    assert list(map(marks, found)) == [marks(record.spans) for record in test]
    assert found == [model.label(string, confidence=True) for string in strings]
    assert model.snapshot().predict(strings, confidence=True).lowest_confidence.min() > 0.5


def test_an_abbreviation_that_was_taught_ends_no_sentence():
    titled = [
        TrainingRecord(f"We met Prof. {name}.", [Span(7, 16, "person")]) for name in ("Ito", "Ali", "Orr")
    ]
    model = trained(titled * 3 + sentences(300, 0))
    assert [span.text for span in model.label("Prices rose. We met Prof. Eze.")] == ["Prof. Eze"]


def test_a_model_that_was_taught_paragraphs_does_not_split_them():
    model = trained([paragraph(sentences(3, seed)) for seed in range(50)])
    assert model.snapshot()._splitter is None


def test_one_string_gets_the_spans_that_it_gets_in_a_batch():
    model = trained(sentences(300, 0))
    strings = [paragraph(sentences(size, size)).string for size in (0, 0, 12, 1, 0, 30)]
    strings.append(["We", "flew", "to", "Kalomi", "."])
    found = model.label_batch(strings)
    assert any(found)
    assert found == list(map(model.label, strings))
