"""The kinds of value that are known by their form: one regular expression for each.

Patterns see the folded alphabet, so `\\d` is a digit of any script, and `é` is any letter outside ASCII.
"""

from typing import Literal, NamedTuple

Checksum = Literal["luhn", "mod97"]


class Kind(NamedTuple):
    """A kind of value. The pattern has no anchors, lookaround, lazy quantifiers or capturing groups."""

    name: str
    pattern: str
    checksum: Checksum | None = None


def any_of(*patterns: str) -> str:
    return f"(?:{'|'.join(patterns)})"


_HEX = "[0-9a-fA-F]"
_ALPHANUMERIC = "[0-9a-zA-Zé]"

# Quantities.
DECIMAL = r"(?:\d+|\d{1,3}(?:,\d{3})+)(?:\.\d+)?"
TIME_UNIT = any_of(
    "[nuém]?s|[mhd]",  # é stands for µ.
    "(?:nano|micro|milli)?seconds?|millis|nanos|[num]?secs?|minutes?|mins?|hours?|hrs?|days?|weeks?",
)
NUMBER = Kind("number", rf"[-+]?{DECIMAL}(?:[eE][-+]?\d{{1,3}})?")
SIZE = Kind("size", rf"{DECIMAL}(?: ?(?i:[kmgtp]i?b|bytes?)| ?B|[KMGT]i?)")
DURATION = Kind("duration", any_of(rf"{DECIMAL} ?{TIME_UNIT}", rf"(?:\d+[dhm])+{DECIMAL}(?:m?s|[hm])"))
VERSION = Kind("version", r"v?\d+(?:\.\d+){2,}|v\d+\.\d+")

# Dates and times.
_YEAR, _MONTH, _DAY = r"(?:19|20)\d\d", "(?:0?[1-9]|1[0-2])", r"(?:0?[1-9]|[12]\d|3[01])"
MONTH_NAME = (
    "(?i:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
WEEKDAY = "(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? )?"
_ORDINAL_DAY = f"{_DAY}(?:st|nd|rd|th)?"
_DATE = any_of(
    *(f"{_YEAR}{mark}{_MONTH}{mark}{_DAY}" for mark in ("-", "/", r"\.")),
    *(f"{_DAY}{mark}{_DAY}{mark}{_YEAR}" for mark in ("-", "/", r"\.")),
    rf"\d\d?/{_DAY}/\d\d",
    f"{WEEKDAY}{MONTH_NAME}  ?{_ORDINAL_DAY}(?:,? {_YEAR})?",
    f"{WEEKDAY}{_ORDINAL_DAY}[-/ ]{MONTH_NAME}(?:[-/ ]{_YEAR})?",
)
_HOUR, _SIXTY = r"(?:[01]?\d|2[0-4])", r"[0-5]\d"
_ZONE = any_of("Z", r" ?[-+][01]\d:?[0-5][05]", " (?:UTC|GMT|[ECMP][SD]T|[CEW]ES?T|[BIJK]ST)")
CLOCK = rf"{_HOUR}:{_SIXTY}(?::(?:{_SIXTY}|60)(?:[.,]\d{{1,9}}|:\d{{3}})?{_ZONE}?|Z)?(?: ?(?i:[ap]m))?"
DATE = Kind("date", _DATE)
TIME = Kind("time", CLOCK)
DATETIME = Kind(
    "datetime",
    any_of(
        f"{_DATE}(?:[T_:]|,? ){CLOCK}",
        f"{WEEKDAY}{MONTH_NAME}  ?{_DAY} {CLOCK} {_YEAR}",  # As C's asctime writes it.
        rf"{_YEAR}[01]\d[0-3]\dT\d{{6}}Z?",
    ),
)

# Addresses.
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
IPV4 = rf"{_OCTET}(?:\.{_OCTET}){{3}}"
_GROUP = f"{_HEX}{{1,4}}"
_IPV6 = any_of(
    f"{_GROUP}(?::{_GROUP}){{7}}",
    f"{_GROUP}(?::{_GROUP}){{1,6}}::(?:{_GROUP}(?::{_GROUP}){{0,5}})?",
    rf"(?:\d{_HEX}{{3}}|[fF][c-fC-F]{_HEX}\d)?::{_GROUP}(?::{_GROUP}){{0,6}}",  # Not C++'s `Face::add`.
    f"(?:::|(?:0{{1,4}}:){{5}})(?i:ffff):{IPV4}",
)
_DNS_LABEL = rf"{_ALPHANUMERIC}+(?:[-_]+{_ALPHANUMERIC}+)*"
# The top-level domains that are seldom a file's extension or the last word of a dotted name in a program.
_TOP_LEVEL = (
    "(?:com|org|net|edu|gov|mil|io|ai|co|dev|biz|xyz|cloud|local|localdomain|internal|lan|corp|svc|example"
    "|ar|at|au|be|br|ca|ch|cn|cz|de|dk|es|eu|fi|fr|hk|ie|il|it|jp|kr|mx|nl|nz|pt|ru|se|sg|tr|tv|tw|ua|uk|us|za)"
)
IP = Kind("ip", any_of(IPV4, _IPV6))
MAC = Kind(
    "mac",
    any_of(
        f"{_HEX}{{2}}(?::{_HEX}{{2}}){{5,}}",
        f"{_HEX}{{2}}(?:-{_HEX}{{2}}){{5}}",
        rf"{_HEX}{{4}}\.{_HEX}{{4}}\.{_HEX}{{4}}",
    ),
)
HOST = Kind("host", rf"(?:{_DNS_LABEL}\.)+{_TOP_LEVEL}|localhost")
EMAIL = Kind("email", rf"\w[\w.%+'-]*@(?:{_DNS_LABEL}\.)+(?:[a-zA-Zé]{{2,}}|xn--{_DNS_LABEL})")
URL = Kind("url", r"""(?:[a-zA-Z][a-zA-Z0-9+]*://|www\.)[^\s<>"'`§]*[\w/=#&%~+-]""")

_FILE_NAME = r"[\w.@%+~$*-]*[\w*]"
PATH = Kind(
    "path",
    any_of(
        rf"(?:~|\.\.?)?(?:/+{_FILE_NAME}|/\.\.?/{_FILE_NAME})+/?",
        rf"(?:[a-zA-Z]:|\\)(?:\\+(?:{_FILE_NAME}|Program Files(?: \(x86\))?))+\\?",
    ),
)

# Identifiers.
UUID = Kind("uuid", f"{_HEX}{{8}}(?:-{_HEX}{{4}}){{3}}-{_HEX}{{12}}")
# Eight characters are more than any common word that is spelled with a to f.
HEX = Kind("hex", f"0[xX]{_HEX}+|{_HEX}{{8,}}")
TOKEN = Kind(
    "token",
    any_of(
        r"eyJ[\w-]{10,}(?:\.[\w-]*)*\.[\w-]+",  # A JSON Web Token.
        "(?:AKIA|ASIA)[A-Z0-9]{16}",  # AWS.
        r"(?:gh[pousr]_|github_pat_|glpat-|npm_|hf_|dop_v1_|shp(?:at|ss|ca)_)[\w-]{20,}",
        r"(?:[spr]k_(?:live|test)_|whsec_)\w{10,}",  # Stripe.
        r"(?:xox[abeprs]|xapp)-[\w-]{10,}",  # Slack.
        r"(?:AIza|ya29\.|GOCSPX-)[\w-]{20,}",  # Google.
        r"(?:sk-|pypi-|hvs\.)[\w-]{20,}",  # OpenAI and Anthropic, PyPI, Vault.
        r"SG\.[\w-]{16,}\.[\w-]{16,}",  # SendGrid.
    ),
)

# Numbers that belong to a person.
CARD = Kind(
    "card",
    any_of(
        # The lengths that each network issues, since a tenth of all other long numbers pass the check too.
        r"[2-6]\d{15}|4\d{12}|[46]\d{18}|3\d{13,14}|(?:2131|1800)\d{11}|(?:5[06-8]|6\d)\d{10,13}",
        r"[2-6]\d{3}(?:[-. ]\d{4}){2}[-. ](?:\d{1,4}|\d{4}[-. ]\d{1,3})",
        r"3\d{3}[-. ]\d{6}[-. ]\d{4,5}",  # American Express and Diners Club.
    ),
    checksum="luhn",
)
IBAN = Kind(
    "iban",
    any_of(
        r"[a-zA-Z]{2}\d\d[a-zA-Z0-9]{11,30}",
        r"[a-zA-Z]{2}\d\d(?:[- ][a-zA-Z0-9]{4}){2,7}[- ][a-zA-Z0-9]{1,4}",
    ),
    checksum="mod97",
)
PHONE = Kind(
    "phone",
    any_of(
        r"\(?\+ ?[1-9](?:(?:[-./ ]| ?\(|\)[- ]?| [-/] )?\d){7,14}",  # With a country code.
        r"(?:1[-. ]?)?\(\d{2,5}\)[- ]?\d(?:[-. ]?\d){5,8}",  # With an area code in parentheses.
        r"(?:1[-. ])?[2-9]\d\d[-. ]\d{3}[-. ]\d{4}",  # North America.
        r"0[1-9]\d{0,3}(?:[-/ ]\d{3,4}[- ]\d{3,4}|[-/ ]\d{6,8})",  # With a trunk prefix.
        r"0[1-9](?:(?: \d\d){4}|(?:\.\d\d){4}|(?:-\d\d){4})",  # France.
    ),
)

KINDS = (
    *(URL, EMAIL, UUID, MAC, IP, DATETIME, DATE, TIME, IBAN, CARD, PHONE, TOKEN),
    *(SIZE, DURATION, PATH, HOST, VERSION, NUMBER, HEX),
)
"""Every kind. Where two match the same characters, the earlier wins."""
