"""Personal data that other people's generators write: Faker's locales, and libphonenumber's examples."""

import logging
import zlib
from collections import defaultdict
from collections.abc import Iterable

import phonenumbers
from faker import Faker
from faker.config import AVAILABLE_LOCALES
from phonenumbers import PhoneNumberFormat, PhoneNumberType

_EACH_LOCALE = 5
_FAKER_METHODS = {
    "E-mail addresses": "email",
    "Phone numbers, as each locale writes them": "phone_number",
    "Card numbers": "credit_card_number",
    "IBANs": "iban",
    "National ids": "ssn",
    "IPv4 addresses": "ipv4",
    "IPv6 addresses": "ipv6",
    "MAC addresses": "mac_address",
}
_PHONE_FORMATS = {
    "Phone numbers, with a country code": PhoneNumberFormat.INTERNATIONAL,
    "Phone numbers, in national form": PhoneNumberFormat.NATIONAL,
}


def personal_values(held_out: bool = True) -> dict[str, list[str]]:
    """Values by kind, from half of the countries. Tune the rules only on the half that is not held out."""
    logging.getLogger("faker").setLevel(logging.ERROR)
    values: dict[str, list[str]] = defaultdict(list)
    for locale in _half(sorted(set(AVAILABLE_LOCALES) - {"fr_QC"}), held_out):  # Faker has renamed that one.
        fake = Faker(locale)
        fake.seed_instance(zlib.crc32(locale.encode()))
        for kind, method in _FAKER_METHODS.items():
            if method not in ("ssn", "iban", "phone_number") or _has_its_own(fake, method, locale):
                values[kind] += [getattr(fake, method)() for _ in range(_EACH_LOCALE)]
    for region in _half(sorted(phonenumbers.SUPPORTED_REGIONS), held_out):
        for line in (PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE):
            if number := phonenumbers.example_number_for_type(region, line):
                for kind, form in _PHONE_FORMATS.items():
                    values[kind].append(phonenumbers.format_number(number, form))
    return dict(sorted(values.items()))


def _half(names: Iterable[str], held_out: bool) -> list[str]:
    """A name ends in its country's code."""
    return [name for name in names if zlib.crc32(name[-2:].encode()) % 2 == held_out]


def _has_its_own(fake: Faker, method: str, locale: str) -> bool:
    """Faker falls back on another country's form, which would then count many times."""
    return hasattr(fake, method) and type(getattr(fake, method).__self__).__module__.endswith(locale)
