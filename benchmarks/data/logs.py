"""Raw logs with their true templates: generated ones, and Loghub's from a folder."""

import gzip
import json
import random
import re
import string
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple


class Line(NamedTuple):
    line: str
    text: str  # Its message, which ends the line.
    template: str


_STATEMENTS = (
    ("INFO", "GET {path} answered with {status} in {number} ms"),
    ("INFO", "order {id} of {number} items was placed by {name}"),
    ("INFO", "cache hit for key {hex}"),
    ("INFO", "connection from {ip} port {number} closed"),
    ("INFO", "session opened for user {name}"),
    ("INFO", "flushed {number} rows to table {table}"),
    ("INFO", "worker started"),
    ("INFO", "worker stopped"),
    ("WARN", "Invalid user {name} from {ip}"),
    ("WARN", "retrying request {uuid} in {number} ms"),
    ("WARN", "queue {table} holds {number} messages"),
    ("ERROR", "could not write {path}: disk quota exceeded"),
    ("ERROR", "payment {id} was declined with code {status}"),
)
_DETAILS = (
    "trace={hex} span={hex} request={uuid} client={ip} upstream={ip}:{number} tenant={name} path={path}"
    ' read={number} written={number} queued={number}ms attempt={status} agent="client {number}"'
    " after checking the signature of the token against the keys of realm {id} in region {table}"
    " and comparing revision {hex} of the policy with revision {hex}"
)
_LOGGERS = ("shop.api", "shop.orders", "shop.storage", "shop.auth")


def generated(count: int, long: bool = False, as_json: bool = False, name_count: int = 20) -> list[Line]:
    """An application's log, whose names are plain words. Long lines have about 500 characters."""
    dice = random.Random(1)
    names = ["".join(dice.choices(string.ascii_lowercase, k=dice.randint(4, 8))) for _ in range(name_count)]
    draw: dict[str, Callable[[], object]] = {
        "number": lambda: round(dice.lognormvariate(4, 1.5)),
        "status": lambda: dice.choice((200, 200, 200, 404, 503)),
        "id": lambda: f"ord-{dice.randrange(10**7)}",
        "hex": lambda: f"{dice.getrandbits(64):016x}",
        "uuid": lambda: uuid.UUID(int=dice.getrandbits(128)),
        "ip": lambda: f"10.{dice.randrange(256)}.{dice.randrange(256)}.{dice.randrange(256)}",
        "path": lambda: f"/{dice.choice(names)}/{dice.randrange(1000)}",
        "name": lambda: names[int(len(names) ** dice.random()) - 1],  # Zipf's law.
        "table": lambda: dice.choice(("orders", "carts", "invoices", "refunds", "parcels", "reviews")),
    }
    moment, lines = datetime(2024, 3, 7, tzinfo=UTC), []
    for _ in range(count):
        number = dice.randrange(len(_STATEMENTS))
        level, statement = _STATEMENTS[number]
        statement += f"; {_DETAILS}" if long else ""
        text = re.sub(r"{(\w+)}", lambda slot: str(draw[slot[1]]()), statement)
        moment += timedelta(seconds=dice.expovariate(10))
        time, logger = moment.isoformat(timespec="milliseconds"), _LOGGERS[number % len(_LOGGERS)]
        line = f"{time} {level} [pool-{dice.randrange(16)}] {logger}: {text}"
        if as_json:
            line = json.dumps({"time": time, "level": level, "logger": logger, "pid": 7, "msg": text})
        lines.append(Line(line, text, re.sub(r"{\w+}", "<*>", statement)))
    return lines


def loghub(folder: Path) -> dict[str, list[Line]]:
    """Each logs/NAME.jsonl.gz, whose records have the members of `Line`."""
    return {
        path.name.split(".")[0]: [Line(**json.loads(row)) for row in gzip.open(path)]
        for path in sorted(folder.glob("logs/*.jsonl.gz"))
    }


def lengthened(sample: list[Line], count: int) -> list[str]:
    """The sample over and over, with the digits of its messages drawn anew. It gains no new words."""
    dice, lines = random.Random(1), list[str]()
    while len(lines) < count:
        digits = str.maketrans("123456789", "".join(dice.sample("123456789", 9)))
        lines += [each.line.removesuffix(each.text) + each.text.translate(digits) for each in sample]
    return lines[:count]
