import pickle
import random
import re

import numpy as np
import pytest

from spanwatch.recognizers import KINDS, Kind, Scanner
from spanwatch.recognizers.alphabet import fold_character

SCANNER = Scanner()

# Keys are put together here, so that no scanner for leaked secrets takes them for real ones.
VALUES = {
    "number": ["7", "-12", "3.25", "1,234,567.5", "6.02e23", "12345678", "٤٢"],
    "size": ["6.0 KB", "512MiB", "20 bytes", "4G"],
    "duration": ["15ms", "2.5 s", "3 minutes", "1h30m", "12µs"],
    "version": ["1.2.3", "v2.0", "1.2.3.4.5"],
    "date": ["2024-03-09", "9/3/2024", "09.03.2024", "March 9th, 2024", "9 Mar 2024"],
    "time": ["14:05", "14:05:59.123", "2:05 pm"],
    "datetime": [
        *("2024-03-09T14:05:59Z", "2024-03-09 14:05:59,120", "09/Mar/2024:14:05:59 +0100"),
        *("Sat Mar  9 14:05:59 2024", "Mar  9 14:05:59", "20240309T140559Z"),
    ],
    "ip": ["203.0.113.9", "2001:db8::1", "::1", "fe80::1ff:fe23:4567:890a", "::ffff:192.0.2.1"],
    "mac": ["00:1a:2b:3c:4d:5e", "00-1A-2B-3C-4D-5E", "001a.2b3c.4d5e"],
    "host": ["db-1.eu.example.com", "localhost"],
    "url": ["https://example.com/a?b=1&c=%20", "www.example.org/x"],
    "path": ["/var/log/app.log", "../a/b", "~/x", r"C:\Program Files\App\a.exe", r"\\server\share"],
    "uuid": ["123e4567-e89b-12d3-a456-426614174000"],
    "hex": ["0x1F", "9fceb02d0ae5"],
    "email": ["greg.o'neil+x@mail.example.co.uk", "zoë@bücher.example", "ａ＠example.com"],
    "phone": ["+44 (0)20 7946 0958", "(202) 555-0143", "202-555-0143", "01 99 00 12 34", "020 7946 0958"],
    "card": ["4111111111111111", "4111 1111 1111 1111", "3782-822463-10005"],
    "iban": ["DE89370400440532013000", "GB82 WEST 1234 5698 7654 32"],
    "token": ["eyJhbGciOiJub25lIn0.eyJhIjoxfQ.c2ln", "AKIA" + "A1" * 8, "ghp_" + "a1" * 18],
}


def found(text, scanner=SCANNER):
    matches = scanner.scan([text])
    return [(scanner.names[kind], text[start:end]) for _, start, end, kind in zip(*matches, strict=True)]


def passes(checksum, value):
    plain = re.sub(r"\W", "", value)
    if checksum == "luhn":
        return sum(sum(divmod(int(d) * (1 + i % 2), 10)) for i, d in enumerate(reversed(plain))) % 10 == 0
    if checksum == "mod97":
        return int("".join(str(int(c, 36)) for c in plain[4:] + plain[:4])) % 97 == 1
    return True


def plain_scan(text, kinds):
    """Tries every start, end and kind with Python's own regular expressions."""
    text = "".join(map(fold_character, text))
    ends = [end for end in range(len(text), 0, -1) if not text[end : end + 1].isalnum()]
    matches, free = [], 0
    for start in range(len(text)):
        if start < free or (start and text[start - 1].isalnum()):
            continue
        candidates = (
            (start, end, index)
            for end in ends
            for index, kind in enumerate(kinds)
            if end > start and re.fullmatch(kind.pattern, text[start:end])
            if passes(kind.checksum, text[start:end])
        )
        if match := next(candidates, None):
            matches.append(match)
            free = match[1]
    return matches


def assert_same_as_plain(scanner, texts):
    expected = [(i, *match) for i, text in enumerate(texts) for match in plain_scan(text, scanner.kinds)]
    assert list(zip(*scanner.scan(texts), strict=True)) == expected


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_each_kind_is_found_whole(kind):
    for value in VALUES[kind.name]:
        for text in (value, f"see {value}.", f"x=[{value}], ok", f"请看{value}吧"):
            assert found(text) == [(kind.name, value)]


def test_words_and_names_in_code_are_no_values():
    assert found("eth1 and/or decade Face::add java.lang.Error notes.txt") == []


def test_a_failed_checksum_leaves_the_next_best_kind():
    assert found("4111111111111112 DE88370400440532013000") == [
        ("number", "4111111111111112"),
        ("hex", "DE88370400440532013000"),
    ]
    assert found("4111 1111 1111 1111 12") == [("card", "4111 1111 1111 1111"), ("number", "12")]


def test_the_scan_agrees_with_plain_regular_expressions():
    rng = random.Random(0)
    values = [value for values in VALUES.values() for value in values]
    pieces = [*values, *(value[: len(value) // 2] for value in values), *" .:-/_@a1é語😀\0\ud800" * 12]
    assert_same_as_plain(SCANNER, ["".join(rng.choices(pieces, k=rng.randrange(5))) for _ in range(600)])


def test_any_pattern_means_what_it_means_to_python():
    rng = random.Random(0)

    def pattern(depth):
        if depth == 0:
            return rng.choice(["a", "B", "-", r"\d", "[^a]", "(?i:b)"])
        inner = pattern(depth - 1) + rng.choice(["", "|"]) + pattern(rng.randrange(depth))
        return f"(?:{inner})" + rng.choice(["", "", "?", "*", "+", "{2}", "{0,2}", "{2,}"])

    for _ in range(100):
        texts = ["".join(rng.choices("abB1- ", k=rng.randrange(8))) for _ in range(30)]
        assert_same_as_plain(Scanner([Kind("x", pattern(2)), Kind("y", pattern(2))]), texts)


@pytest.mark.parametrize("pattern", [r"\bx", "(x)", "x(?=y)", "x+?", "^x"])
def test_syntax_that_a_dfa_lacks_is_refused(pattern):
    with pytest.raises(ValueError, match="can't have"):
        Scanner([Kind("x", pattern)])


@pytest.mark.timeout(120)  # Quadratic time would take an hour.
@pytest.mark.parametrize("piece", ["a.", "a-", "a@", "a.comx.", "z", "'"])
def test_text_that_nearly_matches_everywhere_is_scanned_in_linear_time(piece):
    assert found(piece * (1_000_000 // len(piece)) + " 7") == [("number", "7")]


def test_empty_batches_and_bad_bounds():
    assert len(SCANNER.scan([]).kind) == len(SCANNER.scan(["", ""]).kind) == 0
    with pytest.raises(ValueError, match="bounds"):
        SCANNER.scan_codes(np.zeros(3, np.uint32), np.array([0, 4]))


def test_a_scanner_can_be_sent_to_another_process():
    assert found("7 ms", pickle.loads(pickle.dumps(SCANNER))) == [("duration", "7 ms")]
