import gzip
import json
import os
import sys
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from spanwatch.errors import SpanwatchError
from spanwatch.formats import BadLine, read_batches, read_documents, read_training, read_unlabeled
from spanwatch.formats.labeled.markers import unmark
from spanwatch.parsing import Fields
from spanwatch.parsing.parser import MAX_RECORD_BYTES
from spanwatch.records import Document, Span
from tests.library.formats.examples import json_lines, labeled, task

TEXT = "Zoë moved to New York"
LABELED = [(TEXT, [("Zoë", "person"), ("New York", "place")]), ("no names", [])]
SPANS = [{"start": 0, "end": 3, "label": "person"}, {"start": 13, "end": 21, "label": "place"}]
REGIONS = [{"start": s["start"], "end": s["end"], "labels": [s["label"]]} for s in SPANS]


def conll(*tags):
    rows = "".join(f"{word}\t{tag}\n" for word, tag in zip(TEXT.split(), tags, strict=True))
    return rows + "\nno\tO\nnames\tO\n"


NATIVE = [{"text": TEXT, "spans": SPANS}, {"text": "no names", "spans": []}]
LABELED_FILES = {
    "native.jsonl": json_lines(*NATIVE),
    "lines.json": json_lines(*NATIVE),
    "array.json": json.dumps(NATIVE, indent=2, ensure_ascii=False),
    "indented.jsonl": "\n".join(json.dumps(record, indent=2) for record in NATIVE),
    "iob2.conll": conll("B-person", "O", "O", "B-place", "I-place"),
    "iob1.txt": conll("I-person", "O", "O", "I-place", "I-place"),
    "bilou.tsv": conll("U-person", "O", "O", "B-place", "L-place"),
    "2003.conll": "-DOCSTART- -X- O O\n\n"
    + conll("S-person", "O", "O", "B-place", "E-place").replace("\t", " NN B-NP "),
    "numbered.conll": "# id = 1\n1 Zoë B-person\n2 moved O\n3 to O\n4 New B-place\n5 York I-place\n\n"
    "# text = no names O\n1 no O\n2 names O",
    "markers.txt": "[Zoë](person) moved to [New York](place)\nno names\n",
    "markers.csv": "id,text\n1,[Zoë](person) moved to [New York](place)\n2,no names\n",
    "spans.csv": f'text,spans\n{TEXT},"{json.dumps(SPANS).replace(chr(34), 2 * chr(34))}"\nno names,[]\n',
    "inline.xml": '<?xml version="1.0"?>\n<all>\n<s><person>Zoë</person> moved to\n  <e type="place">\n'
    "    New York\n  </e>\n</s>\n<s>no<br/> names</s></all>",
    "by-word.xml": "<NameCollection><S><person>Zoë</person> moved to <place>New</place> "
    "<place>York</place></S><S>no names</S></NameCollection>",
    "doccano.jsonl": json_lines(
        {"text": TEXT, "label": [[13, 21, "place"], [0, 3, "person"], [0, 3, "person"]]},
        {"text": "no names", "label": [], "spans": []},
        {"text": "not annotated", "label": []},
    ),
    "relations.jsonl": json_lines(
        {
            "text": TEXT,
            "entities": [
                {"start_offset": s["start"], "end_offset": s["end"], "label": s["label"]} for s in SPANS
            ],
        },
        {"text": "no names", "entities": [], "relations": [], "spans": []},
        {"text": "not annotated", "entities": [], "relations": []},
    ),
    "prodigy.jsonl": json_lines(
        {"text": TEXT, "spans": SPANS, "answer": "accept"},
        {"text": TEXT, "spans": SPANS[:1], "answer": "reject"},
        {"text": "no names", "answer": "accept"},
    ),
    "studio.json": json.dumps(
        [task(TEXT, REGIONS), task(TEXT, [], was_cancelled=True), task("no names", [])]
    ),
    "tag first.txt": "B-person Zoë\nO moved\nO to\nB-place New\nI-place York\n\nO no\nO names\n",
    "middle.iob2": "1\tZoë\tB-person\t-\n2\tmoved\tO\t-\n3\tto\tO\t-\n"
    "4\tNew\tB-place\t-\n5\tYork\tI-place\t-\n\n1\tno\tO\t-\n2\tnames\tO\t-\n",
    "chunks last.conll": conll("B-person", "O", "O", "B-place", "I-place")
    .replace("\n", "\tB-NP\n")
    .replace("\n\tB-NP", "\n"),
    "stanford.tsv": conll("person", "O", "O", "place", "place"),
    "suffixes.conll": conll("person-B", "O", "O", "place-B", "place-I"),
    "spacy.iob": "Zoë|NNP|B-person moved|VBD|O to|TO|O New|NNP|B-place York|NNP|I-place\nno|DT|O"
    " names|NNS|O\n",
    "slashes.txt": "Zoë/B-person moved/O to/O New/B-place York/I-place\nno/O names/O\n",
    "halves.tsv": f"{TEXT}\tB-person O O B-place I-place\nno names\tO O\n",
    "atis.iob": f"BOS {TEXT} EOS\tO B-person O O B-place I-place move\nBOS no names EOS\tO O O none\n",
    "token rows.csv": "Sentence #,Word,Tag\n1,Zoë,B-person\n,moved,O\n,to,O\n,New,B-place\n"
    ",York,I-place\n2,no,O\n,names,O\n",
    "padded tokens.csv": "Word, Tag\nZoë, B-person\nmoved, O\nto, O\nNew, B-place\nYork, I-place\n"
    ",\nno, O\nnames, O\n",
    "tokens.jsonl": json_lines(
        {
            "tokens": TEXT.split(),
            "pos_tags": [1] * 5,
            "ner_tags": ["B-person", "O", "O", "B-place", "I-place"],
        },
        {"tokens": ["no", "names"], "ner_tags": ["O", "O"]},
    ),
    "spacy.json": json.dumps(
        [[TEXT, {"entities": [[0, 3, "person"], [13, 21, "place"]]}], ["no names", {"entities": []}]]
    ),
    "presidio.json": json.dumps(
        [
            {
                "full_text": TEXT,
                "spans": [
                    {
                        "entity_type": "place",
                        "entity_value": "New York",
                        "start_position": 13,
                        "end_position": 21,
                    },
                    {"entity_type": "person", "entity_value": "Zoë", "start_position": 0, "end_position": 3},
                ],
            },
            {"full_text": "no names", "spans": []},
        ]
    ),
    "pandas.csv": f'text,entities\n{TEXT},"{SPANS}"\nno names,[]\nnot annotated,\n',
    "numpy.csv": "tokens,ner_tags\n\"['Zoë' 'moved' 'to' 'New'\n 'York']\","
    "['B-person' 'O' 'O' 'B-place' 'I-place']\n['no' 'names'],['O' 'O']\n",
    "studio.csv": f'Annotation ID,ner,text\n1,"{json.dumps(REGIONS).replace(chr(34), 2 * chr(34))}",{TEXT}\n'
    "2,,no names\n,,not annotated\n",
    "studio-min.json": json.dumps(
        [{"text": TEXT, "ner": REGIONS, "annotation_id": 1}, {"text": "no names", "annotation_id": 2}]
    ),
}

DOCUMENTS = [Document('down, "again"', 1709802300.0, "a", "web"), Document("café shut", 1709802360.0, "b")]
ROWS = [
    {"id": "a", "time": "2024-03-07T09:05:00Z", "text": 'down, "again"', "stream": "web"},
    {"id": "b", "time": 1709802360000, "text": "café shut"},
]
CSV = 'id,time,text,stream\na,2024-03-07T09:05:00Z,"down, ""again""",web\nb,1709802360,café shut,\n'
DOCUMENT_FILES = {
    "plain.jsonl": json_lines(*ROWS),
    "array.json": json.dumps(ROWS),
    "plain.csv": CSV,
    "unnamed.txt": CSV,
    "excel.csv": "sep=;\nWeekly export;;;\n;;;\nID; Time ;TEXT;Stream;;\n"
    'a;2024-03-07 09:05;"down, ""again""";web;;\n;;;;;\nb;2024-03-07 09:06;café shut;;;\n',
    "padded.csv": "id, time, text, stream\n"
    'a, 1709802300, "down, ""again""", web\nb, 1709802360, café shut, \n',
    "raw.tsv": 'text\tid\ttime\tstream\ndown, "again"\ta\t1709802300\tweb\ncafé shut\tb\t1709802360\t\n',
}
FASTA = ">p1 a protein\nMKKLLAVIGGAKE\nSSSiiHHHHHHoo\n>p2\nMAVTYKVEGG\n..BBBbbb..\n"

SAVED_AS = {
    "clean": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": lambda text: text.replace("\n", "\r").encode(),
    "blank ends": lambda text: (text if text.startswith("<?") else "\n" + text).encode() + b"\n \n",
}


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", LABELED_FILES)
def test_every_labeled_format_gives_the_same_records(file, name, saved):
    assert labeled(file(name, SAVED_AS[saved](LABELED_FILES[name]))) == LABELED


@pytest.mark.parametrize("saved", SAVED_AS)
@pytest.mark.parametrize("name", DOCUMENT_FILES)
def test_every_format_of_documents_gives_the_same_records(file, name, saved):
    assert list(read_documents(file(name, SAVED_AS[saved](DOCUMENT_FILES[name])))) == DOCUMENTS


@pytest.mark.parametrize("chunk_bytes", [1, 2, 7])
def test_records_do_not_depend_on_where_chunks_end(file, monkeypatch, chunk_bytes):
    files = {name: file(name, SAVED_AS["windows"](text)) for name, text in LABELED_FILES.items()}
    for name in ("tag first.txt", "halves.tsv"):  # Their first line alone does not show their format.
        del files[name]
    lines = {
        name: [n for b in read_batches(path, "training") for n in b.lines] for name, path in files.items()
    }
    for name, path in files.items():
        with path.open("rb") as stream:
            trickle = SimpleNamespace(read1=lambda size, stream=stream: stream.read(chunk_bytes))
            monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=trickle))
            format = (
                "json" if ".json" in name else "conll" if name.endswith(("conll", "tsv", "iob2")) else None
            )
            format = format or (name[-3:] if name[-3:] in ("csv", "xml") else None)
            batches = list(read_batches("-", "training", format=format))
        assert [record for batch in batches for record in batch.records] == list(read_training(path)), name
        assert [line for batch in batches for line in batch.lines] == lines[name], name


def test_compressed_and_several_files_are_read_in_order(file):
    paths = [file("a.csv.gz", gzip.compress(CSV.encode())), file("b.jsonl", json_lines(ROWS[0]))]
    assert list(read_documents(paths)) == [*DOCUMENTS, DOCUMENTS[0]]
    assert list(read_batches(paths, "documents"))[-1].bytes_read == sum(path.stat().st_size for path in paths)


@pytest.mark.parametrize(
    ("format", "content"), [(None, b'{"text": "a"}\n'), (None, b"a\n"), ("csv", b"text\na\n")]
)
def test_a_record_comes_before_the_input_ends(monkeypatch, format, content):
    reading, writing = os.pipe()
    with open(reading, "rb") as stream, open(writing, "wb", buffering=0) as producer:
        monkeypatch.setattr(sys, "stdin", SimpleNamespace(buffer=stream))
        producer.write(content)
        assert next(read_unlabeled("-", format=format)).string == "a"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_are_refused_until_named(file, encoding):
    path = file("a.csv", CSV.encode(encoding))
    with pytest.raises(SpanwatchError, match="`encoding`"):
        list(read_documents(path))
    assert list(read_documents(path, encoding=encoding)) == DOCUMENTS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", json_lines(NATIVE[0]) + "\n{oops\n", "line 3: the record is not valid JSON"),
        ("a.jsonl", json_lines({"text": "a", "label": ["happy"]}), "line 1: the record has no `spans`"),
        ("a.jsonl", json_lines({"text": "a", "label": [[0, "b"]]}), "line 1: a span of this doccano record"),
        ("a.jsonl", json_lines({"text": "a", "answer": "accept", "_view_id": "ner"}), "line 1: a yes-or-no"),
        ("a.json", '[\n{"text": "a", "spans": []},\n{"text":\n oops}]', "line 4: not valid JSON"),
        ("a.json", '[\n{"text": "a", "spans": []},\n', "cut short"),
        ("a.json", "[" * 10**5, "nests too deeply"),
        ("a.conll", "a\tO\nb\n", "line 2: a CoNLL line needs a token and a tag"),
        ("a.conll", "a\tB-x\n\nb\tO\nc\tPERSON\n", "line 4: the last column is not a tag"),
        ("a.txt", "[a](b)\nc](d)\n", "line 2: the `]\\(` at column 2 has no `\\[`"),
        ("a.txt", "[a](b)\n[c](d\n", "line 2: .* is not followed by a label"),
        ("a.txt", "just words\n", "shows no labels"),
        ("a.xml", "<all>\n<s><a>b</s></all>", "line 2: not valid XML: mismatched tag"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a><s>&b;</s></a>', "entities"),
        ("a.xml", '<?xml version="1.0" encoding="Shift_JIS"?><a/>', "`encoding`"),
        ("a.xml", "<s>to <a>b</a></s>", "outside any record"),
        ("a.fasta", FASTA + ">p3\nMKV\nHH\n", "line 7: three-line FASTA needs"),
        ("a.csv", "id,body\n1,a\n", "line 1: no column is named 'text'; choose one of 'id', 'body'"),
        ("a.csv", "text,Text ,text\na,b,c\n", "two columns are named 'text'"),
        ("a.csv", "id,text\n1,a, b\n", "line 2: the header has 2 cells and this row has 3"),
        ("a.csv", 'id,text\n1,"a\n2,b\n', "line 2: a quoted cell is not closed"),
        ("a.xlsx", b"PK\x03\x04\xff", "as a workbook"),
        ("a.jsonl.gz", gzip.compress(json_lines(*NATIVE).encode(), mtime=0)[:-12], "can't read"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_file_is_named_with_its_line_and_cause(file, name, content, message):
    with pytest.raises(SpanwatchError, match=f"{name}.*{message}|{message}.*{name}"):
        labeled(file(name, content))


def test_records_before_a_bad_line_are_given_and_skipping_reports_it(file):
    path = file("a.txt", b"one\n" + b"x" * (MAX_RECORD_BYTES + 10**6) + b"\n\xff\nfour\n")
    records = read_unlabeled(path)
    assert next(records).string == "one"
    with pytest.raises(BadLine, match="line 2: the record is over the limit"):
        next(records)
    bad = []
    batches = list(read_batches(path, "unlabeled", on_bad=bad.append))
    assert [(n, r.string) for b in batches for n, r in zip(b.lines, b.records, strict=True)] == [
        (1, "one"),
        (4, "four"),
    ]
    assert [(error.line, error.cause.reason) for error in bad] == [(2, "too_large"), (3, "invalid_utf8")]


@pytest.mark.parametrize(
    ("name", "start", "endless"),
    [
        ("a.json", '[{"text": "', "a"),
        ("a.csv", 'text\n"', "a" * 999 + "\n"),
        ("a.xml", "<a><s>", "a"),
        ("a.fasta", ">a\n", "A" * 999 + "\n"),
        ("a.conll", "", "a" * 999 + "\tO\n"),
    ],
    ids=lambda value: value[:8],
)
def test_a_record_that_never_ends_is_refused(file, name, start, endless):
    with pytest.raises(BadLine, match="over the limit"):
        labeled(file(name, start + endless * (2 * MAX_RECORD_BYTES // len(endless))))


def test_what_is_left_out_is_reported(file, caplog):
    labeled(file("p.jsonl", LABELED_FILES["prodigy.jsonl"]))
    list(read_documents(file("d.jsonl", json_lines(*ROWS)), fields=Fields(stream="sorce")))
    assert "p.jsonl: left out line 2: not accepted in Prodigy" in caplog.text
    assert "no record has the stream field `sorce`" in caplog.text


@pytest.mark.parametrize(("start", "end"), [(6, 10), (8, 12)], ids=["code points", "UTF-16"])
def test_offsets_after_emoji_are_right_however_the_tool_counted(file, start, end):
    text = "🎉🎉 in Oslo at last"
    region = {"start": start, "end": end, "labels": ["place"], "text": "Oslo"}
    path = file("a.jsonl", json_lines({"text": text, "label": [[start, end, "place"]]}, task(text, [region])))
    assert labeled(path) == 2 * [(text, [("Oslo", "place")])]


def test_label_studio_ground_truth_wins_and_else_the_latest(file):
    first, second = task(TEXT, REGIONS[:1]), task(TEXT, REGIONS[1:])
    first["annotations"] += second["annotations"]
    assert labeled(file("a.json", json.dumps([first]))) == [(TEXT, [("New York", "place")])]
    first["annotations"][0]["ground_truth"] = True
    assert labeled(file("a.json", json.dumps([first]))) == [(TEXT, [("Zoë", "person")])]


def test_adjacent_conll_spans_stay_apart_and_hashtags_are_tokens(file):
    path = file("a.conll", "#oslo\tB-place\nBergen\tB-place\nAnn\tI-person\n")
    assert labeled(path) == [
        ("#oslo Bergen Ann", [("#oslo", "place"), ("Bergen", "place"), ("Ann", "person")])
    ]


def test_nested_xml_and_the_spaces_that_anystyle_implies(file):
    path = file("a.xml", "<dataset><sequence><a>Ng &amp; Li</a><b><c>1999</c> May</b></sequence></dataset>")
    assert labeled(path) == [("Ng & Li 1999 May", [("Ng & Li", "a"), ("1999 May", "b"), ("1999", "c")])]


@pytest.mark.parametrize(
    ("line", "text", "marks"),
    [
        ("to [[12](number) Oak](address)", "to 12 Oak", [(3, 9, "address"), (3, 5, "number")]),
        ("[[a](inner)](outer)", "a", [(0, 1, "outer"), (0, 1, "inner")]),
        ("[[INFO]](level) a[0] [b", "[INFO] a[0] [b", [(0, 6, "level")]),
        (r"f\[0\](x) [C:\tmp\\](a path)", "f[0](x) C:\\tmp\\", [(8, 15, "a path")]),
    ],
)
def test_markers(line, text, marks):
    assert unmark(line) == (text, [Span(*mark) for mark in marks])


def test_fasta(file):
    path = file("a.fasta", FASTA)
    assert labeled(path) == [
        ("MKKLLAVIGGAKE", [("MKK", "signal"), ("AVIGGA", "helix")]),
        ("MAVTYKVEGG", [("VTY", "strand"), ("KVE", "strand")]),
    ]
    assert [record.string for record in read_unlabeled(path)] == ["MKKLLAVIGGAKE", "MAVTYKVEGG"]
    assert labeled(file("b.fasta", ">g\nACGTACGT\n..EEE-II\n")) == [("ACGTACGT", [("GTA", "E"), ("GT", "I")])]
    (wrapped,) = read_unlabeled(file("c.txt", ">p1 two full lines\nMKVLAEGTRS\nAGHIKLMNPQ\n"))
    assert json.loads(wrapped.body) == {
        "id": "p1",
        "text": "MKVLAEGTRSAGHIKLMNPQ",
        "description": "two full lines",
    }


def test_unlabeled_tables_lines_and_arrays(file):
    path = file("a.csv", ',Message Body,n,n\n0,"two\nlines",1,2\n')
    (record,) = read_unlabeled(path, fields=Fields(text="message_body"))
    assert json.loads(record.body) == {"column_1": "0", "message_body": "two\nlines", "n": "1", "n_4": "2"}
    for name, content in [
        ("a.log", "[1] a\n\n{b\n"),
        ("a.txt", '["[1] a", "{b"]'),
        ("a.tsv", "text\n[1] a\n{b\n"),
    ]:
        assert [record.string for record in read_unlabeled(file(name, content))] == ["[1] a", "{b"]
    (quoted,) = read_unlabeled(file("b.tsv", 'id\ttext\n1\t"Hi" she said\n'))
    assert quoted.string == '"Hi" she said'


@pytest.mark.parametrize("header", ["ID,Text,Spans", '"id, if any",text,spans'])
def test_the_spelling_of_a_header_changes_neither_text_nor_spans(file, header):
    row = '1, Oslo,"[{""start"": 1, ""end"": 5, ""label"": ""place""}]"'
    (record,) = read_training(file("a.csv", f"{header}\n{row}\n"))
    assert [record.string[span.start : span.end] for span in record.spans] == ["Oslo"]


def test_short_peptides_are_fasta_and_a_quoted_mail_is_not(file):
    peptides = file("a.txt", ">p1\nSIINFEKL\n>p2\nGILGFVFTL\n")
    assert [record.string for record in read_unlabeled(peptides)] == ["SIINFEKL", "GILGFVFTL"]
    mail = file("b.txt", "> coming?\nYES\n")
    assert [record.string for record in read_unlabeled(mail)] == ["> coming?", "YES"]


def test_a_bad_cell_is_named(file):
    with pytest.raises(BadLine, match="line 2: the `spans` cell is not JSON"):
        list(read_training(file("a.csv", 'text,spans\nOslo,"[(0, 4, place)]"\n')))
    with pytest.raises(BadLine, match="line 2: `time` is empty"):
        list(read_documents(file("b.csv", "text,time\nOslo,\n")))


def test_a_pattern_labels_the_lines_that_it_matches(file, caplog):
    pattern = r"(?P<peer>(?P<host>[a-z]+):(?P<port>\d+))(?P<flag>!?)"
    expected = [("to db:54", [("db:54", "peer"), ("db", "host"), ("54", "port")])]
    assert labeled(file("a.log", "started\nto db:54\n"), pattern=pattern) == expected
    assert "left out line 1: the setting `pattern` does not match" in caplog.text
    assert labeled(file("a.csv", "id,text\n1,to db:54\n"), pattern=pattern) == expected
    with pytest.raises(SpanwatchError, match="no named group"):
        labeled(file("a.log", "a\n"), pattern=r"(\d+)")


def test_a_pattern_splits_log_lines_into_documents(file):
    path = file("a.log", "2024-03-07T09:05:00Z web disk full\n")
    found = read_documents(path, pattern=r"(?P<time>\S+) (?P<stream>\w+) (?P<text>.*)")
    assert list(found) == [Document("disk full", 1709802300.0, None, "web")]
    assert next(read_documents(path, default_time=0.0)).time == 0.0


FUZZED = {**LABELED_FILES, **{f"d-{name}": text for name, text in DOCUMENT_FILES.items()}, "a.fasta": FASTA}
NOISE = st.binary(max_size=3) | st.sampled_from(
    [*(bytes([b]) for b in b'[]{}()<>"\\,\t\n:0-'), b"null", b"[]"]
)


@pytest.mark.parametrize("name", FUZZED)
@settings(max_examples=12, suppress_health_check=list(HealthCheck))
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 8), NOISE), min_size=1, max_size=3))
def test_a_damaged_file_gives_records_or_a_message_that_names_it(file, name, edits):
    content = FUZZED[name].encode()
    for at, length, noise in edits:
        at %= len(content) + 1
        content = content[:at] + noise + content[at + length :]
    path, errors = file(name, content), []
    for kind in ("training", "unlabeled", "documents"):
        try:
            for batch in read_batches(path, kind, on_bad=errors.append):
                assert len(batch.lines) == len(batch.records)
        except SpanwatchError as error:
            errors.append(error)
    assert all(name in str(error) for error in errors)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "doccano.jsonl",
            json_lines(*({"text": "a", "label": [[0, 1, "x"]], "retract": r} for r in (True, False))),
        ),
        ("studio.jsonl", json_lines(task("a", []) | {"retract": True}, task("a", []))),
        ("markers.csv", "text,Retract\n[a](x),TRUE\n[a](x),\n"),
        ("spans.csv", "text,spans,retract\na,[],1\na,[],false\n"),
    ],
)
def test_a_retraction_is_one_in_every_format_that_has_fields(file, name, content):
    assert [record.retract for record in read_training(file(name, content))] == [True, False]


def test_a_retract_cell_that_says_neither_is_refused(file):
    with pytest.raises(BadLine, match="`retract` cell must be true, false or empty"):
        list(read_training(file("markers.csv", "text,retract\n[a](x),maybe\n")))
