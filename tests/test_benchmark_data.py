"""The benchmarks' generators give what they claim."""

from itertools import islice
from statistics import fmean

import msgspec
import pytest

from benchmarks.data import baskets, texts
from benchmarks.data.dna import Genome
from benchmarks.data.formats import in_every_format
from benchmarks.data.records import innermost, recombined, strings, template
from spanwatch import Model
from spanwatch.formats import read_batches
from spanwatch.labeling.evaluation import score


@pytest.mark.parametrize(("name", "embedded_size"), [("mstream1", 10), ("mstream2", 5)])
def test_baskets_are_seeded_and_have_the_papers_sizes(name, embedded_size):
    records, again = (list(islice(baskets.embedded_strings(*baskets.STREAMS[name]), 2000)) for _ in range(2))
    assert records == again
    inner = fmean(span.end - span.start for record in records for span in record.spans)
    assert inner == pytest.approx(embedded_size, rel=0.1)
    assert fmean(map(len, strings(records))) - inner == pytest.approx(20, rel=0.1)
    assert len({symbol for string in strings(records) for symbol in string}) == 100


@pytest.mark.parametrize("stream", [texts.orders(), texts.logs(), texts.many_labels(30), texts.nested(8)])
def test_recombined_records_differ_and_keep_their_templates_and_values(stream):
    def values(records):
        return {(s.label, record.string[s.start : s.end]) for record in records for s in innermost(record)}

    given = list(islice(stream, 100))
    made = recombined(given, 30_000)
    assert len(set(strings(made))) == len(made) > len(given)
    assert set(map(template, made)) <= set(map(template, given))
    assert values(made) <= values(given)
    assert Model().learn_batch(made) == []


def test_the_true_model_finds_the_genes():
    genome = Genome(2)
    record = genome.record(30_000)
    assert len(record.string) == 30_000
    assert score([record.spans], [genome.likeliest_genes(record.string)])["overlap"] > 0.8


def test_documents_come_in_time_order():
    times = [msgspec.json.decode(message)["time"] for message in texts.documents(200, 15, days=6)]
    assert times == sorted(times)
    assert len({time[:10] for time in times}) == 6


def test_every_format_reads_back(tmp_path):
    for name, kind, suffix, content, options in in_every_format(list(islice(texts.orders(), 30))):
        (file := tmp_path / f"input{suffix}").write_bytes(content)
        assert sum(len(batch.records) for batch in read_batches([str(file)], kind, **options)) == 30, name
