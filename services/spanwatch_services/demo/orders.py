"""Made-up messages about orders, with their spans. Every name, address and number is invented."""

# ruff: noqa: SIM905  (word lists read better as text)

import random
import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

LATE_LABEL = "coupon"
"""The label that appears only when `coupons` is on, to show a label being taught mid-stream."""

_SYLLABLES = (
    "al an ar bel bor cal dan del el fen gar hal is jor kel lin mar mor nor ol ren ros sal tam ver wil"
).split()
_FIRST_NAMES = (
    "Ada Amir Ana April Ben Carlos Chloe Dev Elena Fatima Grace Hugo Imani Ivan José June Kenji Lena Mark "
    "Maya Nadia Noah Omar Priya Rosa Sam Tomás Will Zoë"
).split()
_STREET_NAMES = "Oak Elm Maple Mill Lake Hill Church Market Station River Union Spring Park June Rose".split()
_STREET_TYPES = ["St", "Street", "Ave", "Avenue", "Rd", "Road", "Lane", "Blvd", "Way", "Court"]
_MONTHS = "January February March April May June July August September October November December".split()
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_QUALITIES = "red blue black white oak steel linen small large wireless folding ceramic wool glass".split()
_THINGS = (
    "desk lamp,kettle,rain jacket,backpack,coffee grinder,yoga mat,bookshelf,headphones,tent,frying pan,"
    "office chair,blanket,bike lock,keyboard,water bottle,mirror,teapot,side table,phone case,rug,toaster"
).split(",")

# {label} is a span; {~name} is filled in but not labeled; (a|b) is a choice.
_REQUESTS = [
    "(please|can you|could you) (ship|send|deliver) (it|the {product}|order {order}) to {address}",
    "(ship|send|deliver) to {person}, {address}( by {date}| before {date}|)",
    "(my|our|the) (new|correct|billing) address is {address}",
    "(we|I) moved to {address}( on {date}| last week|)",
    "(order|ref|invoice) {order} (was due|arrived|shipped) (on |){date}",
    "where is (order |){order}? (it|the {product}) (was due|left) {date}",
    "(refund|credit|return) {amount} (for|on) (the {product}|order {order})",
    "(I|we) paid {amount} for (the|a|{~number} x) {product}( on {date}|)",
    "(call|text|ring) ({person}|me|the office) (at|on) {phone}( after {~number} pm|)",
    "(send|email) the (receipt|invoice|label) to {email}",
    "{person} (will sign for|is picking up|ordered) the {product}( in {city}|)",
    "(swap|exchange) the {product} for (a|the) {product}",
    "is the {product} (in stock|on sale|under {amount})( in {city}|)?",
    "leave it (with {person}|at the door|in locker {~number})( until {date}|)",
    "(it is going to|this one is for|it came from|any word from) ({person}|{city})",
    "(I am away|hold it|nobody is home) (until {date}|in {city}|with {person})",
    "(only|just) {~number} of the {~number} boxes (came|arrived)",
    "(thanks, all sorted|no change needed|you may close this ticket|I will mark it as done)",
]
_COUPON_REQUESTS = [
    "(apply|use|add) (code|coupon|promo) {coupon} (to|on) (order {order}|the {product})",
    "(code |){coupon} (should take|took|gave me) {amount} off",
    "is {coupon} (valid|good) (until {date}|in {city}|for the {product})?",
]
_OPENINGS = ["", "", "", "Hi, ", "Hello, ", "This is {person}, ", "{person} here: ", "Re {order}: "]
_CLOSINGS = ["", "", "", "", " - thanks", " - {person}", " ({phone})"]


def _choose(template: str, rng: random.Random) -> str:
    """Replace each (a|b) with one of its choices."""
    return re.sub(r"\(([^()]*\|[^()]*)\)", lambda match: rng.choice(match[1].split("|")), template)


def _word(rng: random.Random) -> str:
    return "".join(rng.choices(_SYLLABLES, k=2)).capitalize()


def _person(rng: random.Random) -> str:
    return rng.choice(_FIRST_NAMES) + rng.choice(["", f" {_word(rng)}", f" {_word(rng)}son"])


def _city(rng: random.Random) -> str:
    return _choose(f"(||||Port |East |New ){_word(rng)}(ton|ville|field|burg|)", rng)


def _date(rng: random.Random) -> str:
    day, month = rng.randint(1, 28), rng.randint(1, 12)
    name = _MONTHS[month - 1]
    return rng.choice(
        [
            f"{name} {day}",
            f"{day} {name[:3]}",
            f"{month}/{day}",
            f"2031-{month:02}-{day:02}",
            rng.choice(_WEEKDAYS),
        ]
    )


_FILLERS: dict[str, Callable[[random.Random], str]] = {
    "address": lambda rng: "{street}(, {city}|, {city} {zip}| {city} {zip}|)",
    "street": lambda rng: (
        f"{rng.randint(1, 10 ** rng.randint(1, 4))} (||||N |West )"
        f"({rng.choice(_STREET_NAMES)}|{_word(rng)}) {rng.choice(_STREET_TYPES)}"
    ),
    "city": _city,
    "zip": lambda rng: f"{rng.randint(1000, 99999):05}",
    "person": _person,
    "date": _date,
    "amount": lambda rng: "($N|$N.99|€N|N dollars|N.50)".replace("N", str(rng.randint(3, 400))),
    "order": lambda rng: f"(A-|SO|){rng.randint(10_000, 999_999)}",
    "product": lambda rng: f"({rng.choice(_QUALITIES)} |{_word(rng)} |){rng.choice(_THINGS)}",
    "phone": lambda rng: (
        f"({rng.randint(201, 989)}-|+1 {rng.randint(201, 989)} |)555-01{rng.randint(0, 99):02}"
    ),
    "email": lambda rng: (
        f"{_word(rng).lower()}(|.{_word(rng).lower()}|{rng.randint(1, 99)})@example.(com|org)"
    ),
    "coupon": lambda rng: f"(SAVE|SPRING|WELCOME|{_word(rng).upper()})(10|15|20|25|50)",
    "number": lambda rng: str(rng.randint(2, 9)),
}


def fill(template: str, rng: random.Random, offset: int = 0) -> tuple[str, list[dict[str, Any]]]:
    """A text made from a template, and its spans, outermost first."""
    text, spans = "", []
    for position, part in enumerate(re.split(r"\{(~?\w+)\}", _choose(template, rng))):
        if position % 2 == 0:
            text += part
            continue
        start = offset + len(text)
        value, inner = fill(_FILLERS[part.lstrip("~")](rng), rng, start)
        if not part.startswith("~"):
            spans += [{"start": start, "end": start + len(value), "label": part}, *inner]
        text += value
    return text, spans


def _typed(letter: str, rng: random.Random) -> str:
    return rng.choice("aeinorst") if rng.random() < 0.008 else letter


def order_messages(seed: int = 0, coupons: bool = True) -> Iterator[dict[str, Any]]:
    """Endless training records, the same for the same seed. An address holds a street, a city and a zip."""
    rng = random.Random(seed)
    requests = _REQUESTS + _COUPON_REQUESTS * coupons
    for number in count():
        text, spans = fill(rng.choice(_OPENINGS) + rng.choice(requests) + rng.choice(_CLOSINGS), rng)
        text = re.sub(r"(?<=[a-z])[a-z]", lambda letter: _typed(letter[0], rng), text)
        # Some people type in one case, so capitals alone give nothing away.
        text = rng.choices([text, text.lower(), text.upper()], weights=[85, 12, 3])[0]
        yield {"id": f"m{seed}-{number}", "text": text, "spans": spans}
