"""Hashes that name a thing across frames, trees and restarts, and keep no text."""

from functools import lru_cache

import xxhash


@lru_cache(4096)
def make_key(*parts: str | int | None) -> int:
    return xxhash.xxh3_64_intdigest(repr(parts).encode())


def make_id(*parts: object) -> str:
    return xxhash.xxh3_64_hexdigest(repr(parts).encode())
