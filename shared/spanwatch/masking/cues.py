"""Personal data that is known by a cue: the word before it in a text, or the name of its field."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from spanwatch.masking.forms import QUANTITY_WORDS
from spanwatch.masking.values import Value
from spanwatch.recognizers import Kind, Scanner
from spanwatch.recognizers.kinds import DATE, any_of


class Cue(NamedTuple):
    label: str
    words: str  # Patterns with spaces between. They match in any case; `_` is a space, `_`, `-` or nothing.
    value: str  # Python's pattern for what follows the word. The last group that matches is the value.
    can_end_a_word: bool = False  # As in PGPASSWORD or accessToken.
    names_a_field: bool = True  # Whether it also counts as the last word of a field's name.


# A name may go on after its cue, as password_confirmation does.
_QUALIFIER = "(?:hash|digest|value|confirm(?:ation)?|repeat|again|old|new|plain|raw|base|b64|base64)"
_END_OF_BOLD = r"(?:\*\*?(?=[\s:])|</\w{1,10}>(?:\s?<(?:td|dd|span|code)>)?)?"
_END_OF_NAME = any_of(
    r"""["'],? ?["']?value["']?""",  # As in name="password" value="...".
    rf"""(?:[_-]?(?:{_QUALIFIER}|\d))?["'\]]{{0,3}}{_END_OF_BOLD}""",
)
PLAIN_WORD = "[a-z_]{1,40}"
"""Beside a cue in a list, such a word is more likely another name or tag than a value."""
_ASSIGNED = any_of(
    rf"{_END_OF_NAME}[ \t]{{0,16}}(?:=>|:=|==?|[:：＝]){_END_OF_BOLD}[ \t]{{0,16}}",
    # A pair, as in ["Cookie", "sid=1"] and (b'cookie', b'sid=1').
    rf"""["'], ?b?(?!.(?-i:{PLAIN_WORD})["'])(?=(?:"(?:[^"\\\n]|\\.)++"|'[^'\n]++')[)\]])""",
    # A plain word counts too if the pair is an item of a list.
    rf"""["'], ?b?(?=["']{PLAIN_WORD}["'][)\]](?:[)\]]|, ?[(\[]))""",
)
_QUOTED = r""""((?:[^"\\\n]|\\.)++)"|'([^'\n]++)'|[`“„‘«]([^\n`”“’»]{1,200}+)[`”“’»]"""
_NOT_NOTHING = r"""(?!(?:null|none|nil|true|false|undefined)(?![^\s,;)}\]])|""|''|[:=>])"""
_UNQUOTED = r"""((?:(?!&\w{1,40}=|</|[,;"')}\]]{1,4}(?:\s|$))\S)++)"""
_WORD = f"{_NOT_NOTHING}(?:{_QUOTED}|{_UNQUOTED})"
_PHRASE = rf"{_NOT_NOTHING}(?:{_QUOTED}|([^\s,;|&<](?:(?!,? \w{{1,40}}[=:])[^\n;|&<]){{0,120}}))"
_ELEMENT = r">([^<]{1,200}+)</"
_ASSIGNED_WORD, _ASSIGNED_PHRASE = any_of(_ASSIGNED + _WORD, _ELEMENT), any_of(_ASSIGNED + _PHRASE, _ELEMENT)
_NOT_A_REMARK = (
    r"(?!(?:not|no|now|the|an?|too|still|always|being|wrong|(?:in)?correct|(?:in)?valid|required|missing"
    r"|empty|expired|changed|reset|fine|right|ok|weak|working|saved|set|nicht|falsch)\b)"
)
_AFTER_FLAG = rf"(?:(?<=--password)|(?<=--token)|(?<=--secret)|(?<=--api-key)) (?!-){_WORD}"
_PASSWORD = any_of(
    _ASSIGNED_WORD,
    _AFTER_FLAG,
    r":\s{1,16}+(\S++)(?=[ \t]{0,16}(?:[\r\n]|$))",  # Alone on the next line.
    rf"(?: for \S{{1,60}})? (?:is|was|ist|lautet|est|es|é|è)(?:: ?| ){_NOT_A_REMARK}{_WORD}",
    rf" (?:to |[-–] )?(?=\S{{4}})(?=\S{{0,40}}\d|[\"']){_WORD}",
    r"[是为は는은] ?([!-~]++)",
)
# As in a changelog: "signing-key: Added a key". Any other word may be the secret, so it is masked.
_NOT_A_SENTENCE = (
    r"(?!(?:(?<=credential)|(?<=credentials)|(?<=signing.key)): (?:[a-z]{2,20} (?:the|an?) [a-z]"
    r"|(?:add|fix|drop|dropp|refresh|renew|(?:updat|remov|replac|rotat|us)e?)(?:e?s|ed)?[.,]?(?:\s|$)))"
)
_CAPITALIZED = r"(?-i:[^\W\d_a-z])(?:[^\W\d]|['’.-]){1,30}+"
# Up to four words may lie between a cue and its number: "call me back on 5550143".
_NEAR = r"(?:[\W_]{0,4}[^\W\d_]{1,12}+){0,4}?[\W_]{0,6}?"


def _number(least_digits: int) -> str:
    return rf"{_NEAR}(\(?\+?\d(?:[-./ ()]{{0,3}}\d){{{least_digits - 1},}}+)"


CUES = (
    Cue(
        "secret",
        "pass_word passwd pwd pass_phrase passcode passwort kennwort wachtwoord mot_de_passe contraseña senha"
        " hasło lösenord şifre пароль 密码 密碼 パスワード 비밀번호",
        _PASSWORD,
        can_end_a_word=True,
    ),
    Cue(
        "secret",
        "secret token (?:api|access|secret|private|account|auth|license|signing)_key credentials?"
        " session_id sessid",
        _NOT_A_SENTENCE
        + any_of(_ASSIGNED_WORD, _AFTER_FLAG, rf"(?: is)? (?=\S{{8}})(?=\S{{0,40}}\d){_WORD}"),
        can_end_a_word=True,
    ),
    Cue("secret", "pass pw sig signature", rf"""(?:(?=[=\]"'])|(?<=_pass)){_ASSIGNED}{_WORD}"""),
    Cue("secret", "pass pw", rf"(?: ?: ?| is )(?=\S{{6}})(?=\S{{0,40}}[a-z]\d){_WORD}", names_a_field=False),
    Cue("secret", "authorization cookie", rf"""{_ASSIGNED}(?:{_QUOTED}|((?:[^\n"']|(?<==)"[^\n"]*+")++))"""),
    Cue("secret", "bearer", r" ((?=\S{0,40}\d|\S{16})[\w.~+/=-]++)", names_a_field=False),
    Cue("secret", "key", rf"""(?:{_ASSIGNED}| is | )["']?([a-f\d]{{24,}}+)\b""", names_a_field=False),
    Cue("secret", "curl", r""" (?:[^\n]{0,200}? )?(?:-u|--user) ["']?([^\s"']++)""", names_a_field=False),
    Cue(
        "secret",
        "mysql mysqldump sshpass",
        rf" (?:[^\n]{{0,200}}? )?-p(?:(?<=sshpass -p) )?{_WORD}",
        names_a_field=False,
    ),
    Cue(
        "email",
        "e_mail e_mail_address",
        r"""(?: is)?["' :=]{1,4}([\w.+-]{1,64}+(?:@[\w.-]*\w|(?<!\bme)(?<!\bus) at [\w-]++(?:\.\w++)+))""",
    ),
    Cue("secret", "pin cvv2? cvc2? otp (?:security|verification)_code 验证码", _number(3)),
    Cue("secret", "private_key", r"(?: block)?-----\s*+((?:(?!\s?-----END)[\s\S])++)"),
    Cue(
        "phone",
        "(?:tele|cell|mobile)?phone tel ph mob mobile? cell fax whatsapp call sms msisdn"
        " (?:my|contact)_number (?:text|reach)_me telefon[eo]? telefoon teléfono téléphone tél tlf"
        " handy móvil celular cellulare телефон тел 电话 電話 手机 手機 携帯 전화 هاتف",
        _number(7),
    ),
    Cue(
        "card",
        "card (?:credit|debit)_card cc pan visa mastercard amex kreditkarte carte tarjeta cartão"
        " карта карты 卡号",
        _number(12),
    ),
    Cue("iban", "iban", rf"{_NEAR}([a-z]{{2}}\d\d ?[a-z\d]{{4}}(?: ?[a-z]{{0,4}}\d++[a-z]?){{1,7}})"),
    Cue("account", "account_(?:number|no) bank_account acct routing sort_code kontonummer 账号", _number(6)),
    Cue(
        "national_id",
        "ssn social_security passport national_(?:id|insurance) tax_id (?:driver'?s?|driving)_licen[cs]e nhs"
        " aadhaa?r cpf dni nif bsn pesel personnummer steuer_id reisepass passeport pasaporte паспорт снилс"
        " 身份证 护照",
        rf"{_NEAR}([a-z]{{0,5}}+-?\d(?:[-. ]?\d|[a-z]){{5,}}+)",
    ),
    Cue(
        "birth_date",
        "dob date_of_birth birth_(?:date|day) born geburtsdatum geboren date_de_naissance"
        " fecha_de_nacimiento",
        rf"{_NEAR}({DATE.pattern}|\d\d?[-.]\d\d?[-.]\d\d|\d{{8}})(?!\d)",
    ),
    Cue(
        "name",
        "(?:first|last|full|given|family|middle|maiden|customer|patient|contact)_name surname card_holder"
        " vorname nachname 姓名",
        _ASSIGNED_PHRASE,
    ),
    Cue(
        "address",
        "(?:home|billing|shipping|postal|mailing|delivery|street)_address street (?:post|postal|zip)_code",
        _ASSIGNED_PHRASE,
    ),
    # Whole lines, as a contact form sends them. Elsewhere, these two words are seldom about a person.
    Cue(
        "name",
        "name:",
        rf"(?:(?<=^name:)|(?<=\nname:))[ \t]{{1,16}}({_CAPITALIZED}(?: {_CAPITALIZED}){{1,3}})"
        r"(?= ?\r?(?:\n|$))",
        names_a_field=False,
    ),
    Cue(
        "address",
        "address:",
        r"(?:(?<=^address:)|(?<=\naddress:))[ \t]{1,16}+(?=.{0,40}(?:\d,? [^\W\d]{2}|[^\W\d]{2}\.? \d))"
        r"([^\r\n]{1,120})",
        names_a_field=False,
    ),
)
# A password may hold @ and /, though it should not. Digits before a / are a port.
_URL_CREDENTIALS = r"[a-zA-Z0-9]+://((?!\[)[^\s/:]{0,100}:(?!\d+/)(?:(?!://)\S){1,200})@"
_LONG_VALUE = 64  # A cue deep inside a value that is masked already is skipped, which keeps time linear.


def _alternatives(words: Sequence[str]) -> str:
    return any_of(*(word.replace("_", "[ _-]?") for word in words))


class _Rules:
    """The cues, compiled. A scan finds the few places at which Python's slower patterns need to be tried."""

    def __init__(self) -> None:
        kinds = [Kind("credentials", r"[a-zA-Z0-9]+://[^\s/:]*:[^\s@]+@[\w\[]*")]
        self.patterns = [("secret", re.compile(_URL_CREDENTIALS))]
        for cue in CUES:
            words, prefix = cue.words.split(), "[a-zA-Z0-9]{0,40}" if cue.can_end_a_word else ""
            in_ascii = _alternatives([word for word in words if word.isascii()])
            start = "[a-zA-Z0-9]*" if cue.can_end_a_word else ""
            kinds.append(Kind(cue.label, f"{start}(?i:{in_ascii})(?:[A-Z0-9][a-zA-Z0-9]*)?"))
            word_end = "(?:(?![a-z])|(?-i:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z])))"
            pattern = f"{prefix}{_alternatives(words)}{word_end}{cue.value}"
            self.patterns.append((cue.label, re.compile(pattern, re.IGNORECASE)))
        self.scanner = Scanner(kinds)
        others = [word for cue in CUES for word in cue.words.split() if not word.isascii()]
        spellings = {spelling for word in others for spelling in (word, word.capitalize(), word.upper())}
        self.beyond_ascii = re.compile(_alternatives(sorted(spellings)))


_rules = cache(_Rules)


def find_cued(texts: Sequence[str], codes: np.ndarray, bounds: np.ndarray) -> Iterator[tuple[int, Value]]:
    """Each value with the index of its text. They may overlap. `codes` and `bounds` are the texts, joined."""
    rules = _rules()
    matches = rules.scanner.scan_codes(codes, bounds)
    places = list(zip(matches.record.tolist(), matches.start.tolist(), strict=True))
    for index, text in enumerate(texts):
        if not text.isascii():
            places += [(index, word.start()) for word in rules.beyond_ascii.finditer(text)]

    covered = (0, 0)
    for index, at in sorted(places):
        if (index, at + _LONG_VALUE) < covered:
            continue
        for label, pattern in rules.patterns:
            if match := pattern.match(texts[index], at):
                group = match.lastindex or 0
                yield index, Value(*match.span(group), label, match[group], "context")
                covered = max(covered, (index, match.end()))


# Fields. Some words are cues only as a field's name, and some only in a text.
_PERSON = "request[eo]r|assignee|submitter|^reporter"  # Not `metrics_reporter`.
_FIELD_CUES = (
    *(cue for cue in CUES if cue.names_a_field),
    Cue("address", "address address_line zip", ""),
    Cue(
        "name",
        f"{_PERSON} (?:requested|reported|submitted)_by assigned_to"
        f" (?:{_PERSON}|person|employee|recipient|sender|buyer|guest|passenger|student|holder)_name",
        "",
    ),
)
_NO_CUE = re.compile(r"\b(?:call|sms|sig|routing|tokens|(?:ip|mac|remote|client|server) address)$")
_SUFFIX = f"(?: ?(?:number|num|no|nr|{_QUALIFIER}))?(?:e?s)?(?: ?[0-9]+)?$"
_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_SHORT_REMARK = 100  # A value may have a few words beside it in its field: "5550143 (ask for Greg)".
NUMERIC_LABELS = frozenset(["phone", "card", "iban", "account", "national_id", "birth_date"])


def words_of_name(name: str) -> str:
    """`billingAddress`, `Billing-Address` and `billing_address` are all `billing address`."""
    return _WORD_BREAK.sub(" ", name[-100:]).strip().lower()


@lru_cache(maxsize=4096)
def label_of_field(name: str) -> str | None:
    """What a field holds, if its name ends in a cue."""
    words = words_of_name(name)
    if _NO_CUE.search(words):
        return None
    return next((label for label, pattern in _field_patterns() if pattern.search(words)), None)


@cache
def _field_patterns() -> list[tuple[str, re.Pattern[str]]]:
    patterns = []
    for cue in _FIELD_CUES:
        start = "" if cue.can_end_a_word else r"\b"
        patterns.append((cue.label, re.compile(start + _alternatives(cue.words.split()) + _SUFFIX)))
    return patterns


@lru_cache(maxsize=4096)
def names_a_quantity(name: str) -> bool:
    return bool(re.search(rf"\b(?:{QUANTITY_WORDS})s?$", words_of_name(name)))


def fits_label(label: str, value: str) -> bool:
    """Whether a field's value can be what its name says: `"phone": "iPhone"` is no phone number."""
    if label in NUMERIC_LABELS:
        digits = sum(map(str.isdigit, value))
        return 4 * digits >= max(len(value), 12) or (digits >= 7 and len(value) <= _SHORT_REMARK)
    if label == "email":
        return "@" in value and (len(value) <= _SHORT_REMARK or " " not in value.strip())
    return bool(value.strip())
