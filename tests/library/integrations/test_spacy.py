import pytest

from spanwatch.labeling.snapshot_files import save_snapshot
from tests.library.labeling.examples import trained

TEXT = "ship to 12 Oak St for Ann"


@pytest.mark.slow
def test_the_component_sets_spans_and_entities_and_is_saved_with_its_pipeline(tmp_path):
    import spacy

    import spanwatch.integrations.spacy  # noqa: F401

    trained([(TEXT, [(8, 17, "address"), (8, 10, "number"), (22, 25, "name")])] * 3).save(tmp_path / "model")
    nlp = spacy.blank("en")
    nlp.add_pipe("entity_ruler").add_patterns([{"label": "PERSON", "pattern": "Ann"}])
    nlp.add_pipe("spanwatch", config={"model": str(tmp_path / "model")})
    nlp.to_disk(tmp_path / "pipeline")
    (tmp_path / "model").unlink()
    for doc in (nlp(TEXT), *spacy.load(tmp_path / "pipeline").pipe([TEXT])):
        assert [span.label_ for span in doc.spans["spanwatch"]] == ["address", "number", "name"]
        assert [(each.text, each.label_) for each in doc.ents] == [
            ("12 Oak St", "address"),
            ("Ann", "PERSON"),
        ]


@pytest.mark.slow
def test_the_component_takes_an_exported_snapshot_as_the_commands_do(tmp_path):
    from spanwatch.integrations.spacy import SpanwatchComponent

    snapshot = trained([(TEXT, [(8, 17, "address")])]).snapshot()
    save_snapshot(snapshot, tmp_path / "exported")
    assert SpanwatchComponent(str(tmp_path / "exported"), "spanwatch", True).snapshot.id == snapshot.id
