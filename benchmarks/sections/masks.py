"""Masks beside Presidio. Its columns are empty if it is not installed."""

import json
import random
import statistics
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from benchmarks.bench import Bench, trained
from benchmarks.data.personal import personal_values
from benchmarks.measure import command_cost, cpu_seconds, header, median, percent, ratios, row, spread
from benchmarks.peers import presidio
from spanwatch import Masker
from spanwatch.recognizers import Scanner

Ranges = list[tuple[int, int]]
Find = Callable[[Sequence[str]], list[Ranges]]

# No word in these says what the value is.
_SENTENCES = ("{}", "Please use {} from now on.", "It was ({}), I think", "status=failed value={} retry=no")
_SAMPLE_TEXTS = 1_000
_TIMED_LENGTH = 1_000_000  # Characters.
_PEER_SHARE = 50


def mask_quality(bench: Bench) -> None:
    """What `mask` and Presidio miss, and what else they mask."""
    peer = presidio.Presidio(with_spacy_model=False).find if presidio.is_installed() else None
    finders = [partial(_find, Masker()), peer]
    header("Values masked whole, in percent, with no cue nearby.", "Kind", "Values", "spanwatch", "Presidio")
    for kind, values in personal_values().items():
        sentences = [_SENTENCES[index % len(_SENTENCES)] for index in range(len(values))]
        texts = list(map(str.format, sentences, values))
        truth = [
            [(s.index("{"), s.index("{") + len(value))] for s, value in zip(sentences, values, strict=True)
        ]
        row(kind, len(values), *(_recall(find, texts, truth) if find else "" for find in finders))

    header(
        "Texts with a mask, in percent, other than of an e-mail, IP or MAC address: the sets hold real ones.",
        *("Set", "Texts", "spanwatch", "Presidio"),
    )
    finders[0] = partial(_find, Masker(unmasked=["email", "ip", "mac"]))
    if peer:
        finders[1] = presidio.Presidio(False, ["PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "US_SSN"]).find
    for name, texts in _samples(bench):
        row(name, len(texts), *(percent(statistics.fmean(map(bool, f(texts)))) if f else "" for f in finders))
    _names(bench)


def _names(bench: Bench) -> None:
    sets = [data for data in bench.text_sets if any(s.label == "person" for r in data.test for s in r.spans)]
    if sets:
        header(
            "Spans labeled `person` that are masked whole, in percent.",
            "Set",
            "Spans",
            "No model",
            "Model",
            "Presidio",
        )
    for data in sets:
        texts = [str(record.string) for record in data.test]
        truth = [[(s.start, s.end) for s in record.spans if s.label == "person"] for record in data.test]
        peer = presidio.Presidio(True, ["PERSON"]).find if presidio.is_installed() else None
        finders = [partial(_find, Masker()), partial(_find, Masker(trained(data))), peer]
        row(
            data.name,
            sum(map(len, truth)),
            *(_recall(find, texts, truth) if find else "" for find in finders),
        )


def mask_speed(bench: Bench) -> None:
    """`spanwatch mask` and `mask_batch` beside Presidio."""
    header(
        "Masking, in texts per CPU second. One text in ten has had a value put in.",
        *("Set", "Characters", "`mask_batch`", "`mask`", "Presidio", "`mask_batch` to it", "`mask` to it"),
        *("Presidio with no spaCy model", "`mask_batch` to it"),
    )
    peers = [presidio.Presidio(True), presidio.Presidio(False)] if presidio.is_installed() else []
    values = [value for values in personal_values().values() for value in values]
    for name, sample in _samples(bench):
        texts = _timed_texts(sample, values)
        file = bench.file(
            "mask.jsonl", (json.dumps({"id": i, "text": t}).encode() for i, t in enumerate(texts))
        )
        part = texts[: len(texts) // _PEER_SHARE + 1]
        Masker().mask_batch(texts)
        for peer in peers:
            peer.mask_batch(part[:2])
        library, command, *theirs = bench.in_turn(
            partial(_rate, Masker().mask_batch, texts),
            partial(_command_rate, file, len(texts)),
            *(partial(_rate, peer.mask_batch, part) for peer in peers),
        )
        cells = [""] * 5
        if theirs:
            usual, bare = theirs
            cells = [median(usual), spread(ratios(library, usual), "x"), spread(ratios(command, usual), "x")]
            cells += [median(bare), spread(ratios(library, bare), "x")]
        row(name, sum(map(len, texts)) // len(texts), median(library), median(command), *cells)


def recognizers(bench: Bench) -> None:
    """The scan for all kinds of value."""
    header(
        "`Scanner.scan`, with all kinds.",
        "Set",
        "Characters",
        "Texts per CPU second",
        "Nanoseconds a character",
    )
    scanner = Scanner()
    for name, sample in _samples(bench):
        texts = sample * (_TIMED_LENGTH // sum(map(len, sample)) + 1)
        scanner.scan(sample)
        (rates,) = bench.in_turn(partial(_rate, scanner.scan, texts))
        length = statistics.fmean(map(len, texts))
        row(name, round(length), median(rates), median(1e9 / rate / length for rate in rates))


def _samples(bench: Bench) -> Iterator[tuple[str, list[str]]]:
    """Texts from the test part of each labeled set, and from the later half of each stream."""
    sets = [
        (data.name, [str(r.string) for r in data.test]) for data in bench.text_sets if data.tokens == "words"
    ]
    for name, messages in bench.document_sets():
        sets.append((name, [json.loads(message)["text"] for message in messages[len(messages) // 2 :]]))
    for name, texts in sets:
        yield name, random.Random(0).sample(texts, min(len(texts), _SAMPLE_TEXTS))


def _timed_texts(sample: list[str], values: list[str]) -> list[str]:
    """No two are equal, since a batch's equal strings are scanned once."""
    rng, count = random.Random(0), _TIMED_LENGTH * len(sample) // sum(map(len, sample))
    return [
        f"{rng.choice(sample)} {rng.choice(values) if index % 10 == 0 else ''} n{index}"
        for index in range(count)
    ]


def _rate(work: Callable[[Sequence[str]], object], texts: Sequence[str]) -> float:
    return len(texts) / cpu_seconds(work, texts)


def _command_rate(file: Path, records: int) -> float:
    return records / command_cost(["mask"], file).net_cpu


def _find(masker: Masker, texts: Sequence[str]) -> list[Ranges]:
    return [masked.replaced for masked in masker.mask_with_spans(texts)]


def _recall(find: Find, texts: Sequence[str], truth: Sequence[Ranges]) -> str:
    """A value counts if none of its letters and digits is left."""
    hidden = []
    for text, values, masks in zip(texts, truth, find(texts), strict=True):
        covered = {at for start, end in masks for at in range(start, end)}
        hidden += [all(at in covered or not text[at].isalnum() for at in range(*value)) for value in values]
    return percent(statistics.fmean(hidden))
