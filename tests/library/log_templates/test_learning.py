"""Which lines share a template, and how templates are kept."""

import random
from itertools import combinations, product

import pytest

from spanwatch import BadModel, BadRecord, LogParser, Masker, Span, TrainingRecord
from spanwatch.log_templates.lines.tokens import tokenize
from spanwatch.log_templates.mining.template import align
from spanwatch.log_templates.name_cache import NameCache

STATES = ["started", "paused", "resumed", "stopped", "deleted", "created", "moved", "saved", "up", "down"]
NAMES = ["ann", "bob", "eve", "joe", "kim", "max", "sue", "tom", "zoe"]


def templates(lines):
    return [each.template for each in learned(lines).templates()]


def learned(lines, **options):
    parser = LogParser(**options)
    parser.parse(lines)
    return parser


def one_by_one(parser, lines):
    return [parser.parse([line])[0] for line in lines]


def example(text, **marks):
    spans = [Span(text.index(part), text.index(part) + len(part), label) for label, part in marks.items()]
    return TrainingRecord(text, spans)


def values(record):
    return {span["label"]: span["text"] for span in record["spans"]}


def made_up_words(count):
    return ["".join(letters) for letters in product("bcfhjk", "aeiou", "lmprtz", "aou", "kxz")][:count]


@pytest.mark.parametrize(
    ("lines", "template"),
    [
        (["café 1 is closed", "cafe\u0301 2 is closed"], "café <*> is closed"),
        (["link up on eth0", "link up on wlan1"], "link up on <*>"),
        (['table "orders" is missing', 'table "order items" is missing'], 'table "<*>" is missing'),
        ([f"Invalid user {name} from 10.0.0.1" for name in NAMES[:3]], "Invalid user <*> from <*>"),
        ([f"the {name} cache was cleared" for name in NAMES[:5]], "the <*> cache was cleared"),
        ([f"install {name}:arm64 1.2.3" for name in NAMES[:8]], "install <*>:<*> <*>"),
        (["cron.service: Succeeded.", "nginx.service: Succeeded."], "<*>: Succeeded."),
        (
            [f"bad password for {name} today" for name in ["ahmed", *NAMES, "billing"]],
            "bad password for <*> today",
        ),
        ([f"session closed for user {name}" for name in ("ann", "alfred")], "session closed for user <*>"),
        (["Accepted password for ann from 10.0.0.1"], "Accepted password for <*> from <*>"),
        (["too many failures for root"], "too many failures for <*>"),
        (["closed due to user request"], "closed due to user request"),
        ([f"Invalid user {name} from 10.0.0.1" for name in ("a", "0", "error")], "Invalid user <*> from <*>"),
        (["no route to peer 10.0.0.1", "no route to peer alpha"], "no route to peer <*>"),
        (["drop 1 2 3 4 5 6 7 8 now", "drop 1 now"], "drop <*> now"),
        (["peers id=1 up, id=2 up, id=3 up", "peers id=1 up"], "peers id=<*> up"),
    ],
)
def test_lines_of_one_statement_share_a_template(lines, template):
    assert templates(lines) == [template]


@pytest.mark.parametrize(
    "lines",
    [
        [f"VM {state}" for state in STATES],
        [f"the {name} cache was cleared" for name in NAMES[:4]],
        [f"on{name.title()} count=1" for name in NAMES],
        ["ssh connection to host alpha", "ssh connection to host failed", "ssh connection to host refused"],
        ["took 5 ms in all", "took 5 s in all"],
        ["call failed with java.io.IOException", "call failed with java.lang.OutOfMemoryError"],
        ["INFO link state on eth0", "ERROR link state on eth1"],
        ["Failed password for 10.0.0.1 today", "Failed password for invalid user 10.0.0.1 today"],
    ],
)
def test_lines_that_say_different_things_stay_apart(lines):
    assert len(templates(lines)) == len(lines)


def test_a_slot_takes_names_that_look_like_states_only_where_a_name_is_sure():
    lines = [f"{noun} {name} has left now" for noun in ("user", "old") for name in [*NAMES, "alfred"]]
    assert templates(lines) == ["user <*> has left now", "old <*> has left now", "old alfred has left now"]


@pytest.mark.parametrize(
    ("form", "outcome"), [("the user {} logged in", "not"), ("deleting pod {}", "failed")]
)
def test_an_outcome_does_not_hide_in_a_slot_of_names(form, outcome):
    assert templates(map(form.format, [*NAMES, outcome])) == [form.format("<*>"), form.format(outcome)]


def test_a_merge_keeps_the_oldest_id_and_says_once_which_ids_it_replaces():
    records = one_by_one(LogParser(), [f"mail for {name} was queued" for name in NAMES[:5]])
    first, second, *later = [record["template_id"] for record in records]
    assert later == [first] * 3
    assert [record.get("replaces") for record in records] == [None, None, [second], None, None]
    assert values(records[-1]) == {"name": "kim"}


def test_an_id_depends_on_the_first_message_alone():
    [alone] = LogParser().parse(["disk 1 is full"])
    *_, among_others = LogParser().parse(["hello", "2024-03-07 09:05:01 WARN disk 22 is full"])
    assert alone["template_id"] == among_others["template_id"] == "bf6b369a3479"


def test_a_slot_keeps_its_label_when_its_template_widens():
    records = one_by_one(LogParser(), ["sent to eth0 by 10.0.0.1", "sent to 10.0.0.9 by 10.0.0.2"])
    assert [values(record)["ip"] for record in records] == ["10.0.0.1", "10.0.0.2"]


def mixed_lines(seed):
    dice = random.Random(seed)
    forms = [
        "mail for {} was queued",
        "the {} cache of {} is warm",
        "{} took 5 ms",
        "link to {}1 is up",
        "{} {}",
    ]
    return [dice.choice(forms).format(*dice.choices(NAMES, k=2)) for _ in range(300)]


@pytest.mark.parametrize("seed", range(2))
def test_batches_and_reloading_change_nothing_that_is_learned(seed):
    lines = mixed_lines(seed)
    whole, stepwise = learned(lines), LogParser()
    for at in range(0, len(lines), 7):
        stepwise = LogParser.from_bytes(stepwise.to_bytes())
        one_by_one(stepwise, lines[at : at + 7])
    assert stepwise.templates() == whole.templates()
    assert sum(each.count for each in whole.templates()) == len(lines)


def test_frozen_templates_match_and_learn_nothing():
    stored = learned([f"mail for {name} was queued" for name in NAMES[:3]]).to_bytes()
    frozen = LogParser.from_bytes(stored, frozen=True)
    known, new = frozen.parse(["mail for zoe was queued", "disk 1 is full"])
    [template] = frozen.templates()
    assert (known["template_id"], "unmatched" in known, "replaces" in known) == (template.id, False, False)
    assert (new["template"], new["unmatched"]) == ("disk <*> is full", True)


def test_the_least_recently_seen_templates_are_forgotten():
    parser = LogParser(max_templates=50)
    parser.teach(example("hello ann", user="ann"))
    [first] = parser.parse(["link up on eth0"])
    for word in made_up_words(500):
        *_, last = parser.parse([word, "link up on eth1"])
    assert len(parser.templates()) <= 50
    assert last["template_id"] == first["template_id"]
    assert "hello <*>" in [each.template for each in parser.templates()]
    crowd = parser.parse(words := made_up_words(300))
    assert [record["template"] for record in crowd] == words
    assert len(parser.templates()) <= 50


def test_an_example_names_a_slot_and_makes_one_of_words_under_the_same_id():
    parser = LogParser()
    ann, bob = one_by_one(parser, ["ann paid 5 for tea", "bob paid 7 for rice"])
    parser.teach(example("2024-03-07 09:05:01 INFO ann paid 77 for tea", payer="ann", price="77", item="tea"))
    [record] = parser.parse(["alfred paid 9 for jam"])
    assert values(record) == {"payer": "alfred", "price": "9", "item": "jam"}
    assert (record["template_id"], record["replaces"]) == (ann["template_id"], [bob["template_id"]])


def test_a_mark_over_several_words_is_one_span():
    parser = LogParser()
    parser.teach(example("ship to 12 Oak St by noon", address="12 Oak St"))
    assert values(parser.parse(["ship to 9 Long Elm Ave by noon"])[0]) == {"address": "9 Long Elm Ave"}


def test_an_example_takes_a_word_out_of_a_slot():
    parser = learned([f"mail for {name} was queued" for name in [*NAMES, "everyone"]])
    parser.teach(example("mail for everyone was queued"))
    parser = LogParser.from_bytes(parser.to_bytes())
    records = parser.parse(["mail for everyone was queued", "mail for ann was queued"])
    assert [record["template"] for record in records] == [
        "mail for everyone was queued",
        "mail for <*> was queued",
    ]


@pytest.mark.parametrize(
    "bad",
    [
        example("ann", user="ann"),
        example("paid by ann", user="ann", initial="an"),
        TrainingRecord("paid", [Span(2, 9, "x")]),
        TrainingRecord("paid by ann", [Span(8, 11, " ")]),
        TrainingRecord(["paid"], []),
    ],
)
def test_a_bad_example_is_refused(bad):
    with pytest.raises(BadRecord):
        LogParser().teach(bad)


FORMAT_1 = b"""{"spanwatch_templates":1,"templates":[
{"id":"0123456789ab","tokens":[{"separator":"","word":"hello"},{"separator":" ","word":"","type":"word",
"label":"user","max_words":1}],"trailer":"!","level":"INFO","created":1,"last_seen":1,"count":4,
"is_taught":true,"signatures":[],"replaces":[]}]}"""


def test_format_1_opens():
    [record] = LogParser.from_bytes(FORMAT_1).parse(["hello bob!"])
    assert (record["template"], record["template_id"], values(record)) == (
        "hello <*>!",
        "0123456789ab",
        {"user": "bob"},
    )


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (FORMAT_1[:-9], "cut short"),
        (FORMAT_1.replace(b'"word",', b'"\\"",'), "damaged"),
        (FORMAT_1.replace(b":1,", b":2,", 1), "upgrade"),
        (b"hello", "not a file of"),
    ],
)
def test_other_files_are_refused(data, message):
    with pytest.raises(BadModel, match=message):
        LogParser.from_bytes(data)


@pytest.mark.parametrize("seed", range(40))
def test_alignment_finds_a_longest_common_subsequence(seed):
    dice = random.Random(seed)
    a, b = ([dice.choice("wxyz") for _ in range(dice.randrange(7))] for _ in range(2))
    longest = max(n for n in range(7) if set(combinations(a, n)) & set(combinations(b, n)))
    assert align(tokenize(" ".join(a)).tokens, tokenize(" ".join(b)).tokens).shared == longest


@pytest.mark.parametrize("seed", range(3))
def test_the_cache_of_names_changes_no_record(seed, monkeypatch):
    dice, words = (
        random.Random(seed),
        [*made_up_words(200), *NAMES * 9, *STATES, "user", "the", "true", "ms", "Bob"],
    )
    forms = [
        "2024-03-07 09:05:01 INFO [api] mail 7 for {} was queued in 5 ms",
        '{{"msg": "moved {} to table {} of 3", "time": 1709802301, "logger": "db"}}',
        "Mar  7 09:05:01 gate su[7]: {} left for user {} at 10.0.0.1",
    ]
    lines = [dice.choice(forms).format(*dice.choices(words, k=2)) for _ in range(1_500)]

    def records():
        parser = LogParser()
        return [parser.parse(lines[at : at + 50]) for at in range(0, len(lines), 50)]

    with_cache = records()
    monkeypatch.setattr(NameCache, "add", lambda *_: None)
    assert with_cache == records()


def test_pseudonyms_are_values_from_the_first_line_on():
    entries = [f"card 4111 1111 1111 111{n} of u{n}@example.com from 10.0.0.{n} declined" for n in range(3)]
    records = LogParser().parse(Masker(key="0123456789abcdef").mask_batch(entries))
    assert {record["template"] for record in records} == {"card <*> of <*> from <*> declined"}
    assert [span["type"] for span in records[0]["spans"]] == ["id", "email", "ip"]


def test_a_slot_does_not_keep_the_name_of_a_word_that_turned_out_to_vary():
    lines = [f"status unpacked {name}:amd64 1.2-3" for name in ("libssl3", "libxml2", "zlib1g")]
    [template] = learned(lines).templates()
    assert "libssl3" not in template.labels
