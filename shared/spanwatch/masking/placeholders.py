"""What stands in a value's place: `<email>`, or with a key `<email_kqzvbhtrmwpa>`."""

import hashlib
import re
import unicodedata

from spanwatch.errors import SpanwatchError
from spanwatch.masking.values import LABELS, Value
from spanwatch.recognizers.alphabet import fold_text

MIN_KEY_BYTES = 16
PSEUDONYM_LETTERS = 12  # 56 bits. Letters alone, so that a pseudonym is one word and never a number.
# Text that has been masked before, or is a log template's slot, is no value.
PLACEHOLDER = re.compile(rf"<(?:{'|'.join(LABELS)}|masked|[*])(?:_[a-z]{{{PSEUDONYM_LETTERS}}})?>")

_LETTER_OF_BYTE = bytes(ord("a") + byte % 26 for byte in range(256))
_WRITTEN_IN_GROUPS = frozenset(["phone", "card", "iban", "account", "national_id", "mac"])
_SEPARATORS = re.compile(r"\(0\)|^00|[\W_]")


class Placeholders:
    """A pseudonym is a keyed BLAKE2b hash of the value. Users store them, so the recipe must not change."""

    def __init__(self, key: bytes | str | None) -> None:
        if isinstance(key, str):
            key = key.encode()
        if key is not None and len(key) < MIN_KEY_BYTES:
            raise SpanwatchError(
                f"the key for pseudonyms must have at least {MIN_KEY_BYTES} bytes, or it can be guessed;"
                " `openssl rand -hex 32` makes one"
            )
        self._key = key and hashlib.blake2b(key).digest()  # BLAKE2b takes a key of at most 64 bytes.

    def of(self, value: Value) -> str:
        if not self._key:
            return f"<{value.label}>"
        plain = _canonical(value).encode(errors="surrogatepass")
        digest = hashlib.blake2b(plain, key=self._key, digest_size=PSEUDONYM_LETTERS).digest()
        return f"<{value.label}_{digest.translate(_LETTER_OF_BYTE).decode()}>"


def _canonical(value: Value) -> str:
    """One spelling for the ways of writing the same value."""
    if value.label == "secret":
        return value.text
    if value.label in _WRITTEN_IN_GROUPS:
        return _SEPARATORS.sub("", fold_text(value.text)).lower()
    return " ".join(unicodedata.normalize("NFKC", value.text).casefold().split())
