"""A made-up shop's log, with two incidents. To write it: `python -m spanwatch_services.demo.shop_log`."""

import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

ATTACKER = "203.0.113.9"
FATAL_ERROR = "checksum mismatch in block"

_START = datetime(2024, 3, 7, 6, tzinfo=UTC)
_SECONDS = 4 * 3600
_ATTACK = range(2 * 3600, 2 * 3600 + 240)  # Seconds since the start.
_FAILURE = 3 * 3600 + 600
_USERS = ["ann", "bob", "eve", "kim", "lee", "omar", "rosa", "sam"]
_PAGES = ["/cart", "/orders", "/search", "/checkout"]


class LogLine(NamedTuple):
    time: float
    text: str


def shop_log() -> Iterator[LogLine]:
    """Four hours, always the same. One address tries passwords at 08:00, and the database fails at 09:10."""
    rng = random.Random(1)
    for second in range(0, _SECONDS, 4):
        now = _START + timedelta(seconds=second)
        for message in _messages(second, rng):
            yield LogLine(now.timestamp(), f"{now:%Y-%m-%d %H:%M:%S} {message}")


def _messages(second: int, rng: random.Random) -> Iterator[str]:
    user, address = rng.choice(_USERS), f"198.51.100.{rng.randint(1, 250)}"
    request = f"INFO [api] GET {rng.choice(_PAGES)} took {rng.randint(20, 90)} ms"
    order = f"INFO [db] order {7000 + second // 4} was saved"
    failed_login = f"WARN [auth] bad password for {user} from "
    yield rng.choices([request, order, failed_login + address], weights=[6, 3, 1])[0]
    if second in _ATTACK and second % 8 == 0:
        yield failed_login + ATTACKER
    if second == _FAILURE:
        yield f"FATAL [db] {FATAL_ERROR} 8812"


if __name__ == "__main__":
    print("\n".join(line.text for line in shop_log()))
