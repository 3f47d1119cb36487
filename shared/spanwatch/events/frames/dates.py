"""Dates and clock times in a text. Each day brings new ones, which is never news."""

import re

_names = str.split

# English, German, French, Spanish, Portuguese, Italian and Dutch, as mail programs write them.
WEEKDAYS = _names("""
    monday tuesday wednesday thursday friday saturday sunday mon tue tues wed thu thur thurs fri montag
    dienstag mittwoch donnerstag freitag samstag sonntag lundi mardi mercredi jeudi vendredi samedi
    dimanche lunes martes miércoles jueves viernes sábado domingo lunedì martedì mercoledì giovedì
    venerdì sabato domenica segunda terça quarta quinta sexta maandag dinsdag woensdag donderdag vrijdag
    zaterdag zondag
""")
MONTHS = _names("""
    january february april june july august september october november december jan feb apr jun jul aug
    sep sept oct nov dec januar februar märz mai juni juli oktober dezember okt dez janvier février
    avril juin juillet août septembre octobre novembre décembre janv févr avr juil déc enero febrero
    marzo abril mayo junio julio agosto septiembre octubre noviembre diciembre ene abr dic janeiro
    fevereiro março maio junho julho setembro outubro novembro dezembro gennaio febbraio aprile maggio
    giugno luglio settembre ottobre dicembre januari februari maart mei augustus
""")
# These are ordinary words too, so they count only beside a number.
_SHORT_WEEKDAYS = _names("sat sun mo di mi do fr sa so lun mar mer jeu ven sam dim mié jue vie sáb dom")
_AMBIGUOUS_MONTHS = _names("march may mar mars ago")
DATE_WORDS = [*WEEKDAYS, *MONTHS, *_SHORT_WEEKDAYS, *_AMBIGUOUS_MONTHS, "am", "pm", "年", "月", "日"]

_DAY, _YEAR = r"[0-3]?\d(?:st|nd|rd|th|er)?", r"(?:19|20)\d\d"
_MONTH = rf"(?:{'|'.join([*MONTHS, *_AMBIGUOUS_MONTHS])})"
_TIME = r"[0-2]?\d:[0-5]\d(?::[0-6]\d(?:[.,]\d+)?)?(?: ?[ap]m|z| ?[+-]\d\d:?\d\d)?"
_NUMERIC_DATE = rf"{_YEAR}[-/.]\d\d?[-/.]\d\d?|{_YEAR}[01]\d[0-3]\d|\d\d?[-/.]\d\d?[-/.](?:{_YEAR}|\d\d)"
# For text in lower case. With re.IGNORECASE it is several times slower.
_DATE = re.compile(
    rf"""(?<![\da-z])(?:(?<!\d\.)(?:(?:{"|".join(_SHORT_WEEKDAYS)})\.?,?\ +)?(?:
        (?:{_NUMERIC_DATE})(?:t{_TIME.replace(" ", "[ ]")})?
        | {_DAY}\.?[-/\ ](?:de\ |of\ )?{_MONTH}\b\.?(?:,?[-/\ ](?:de\ )?{_YEAR})?
        | {_MONTH}\.?\ +(?:{_YEAR}|{_DAY}(?:,?\ {_YEAR})?)
        | {_TIME.replace(" ", "[ ]")} | [01]?\d\ ?[ap]m
        | (?:{_YEAR}年)?\d\d?月(?:\d\d?日)?
    )(?![\da-z]|\.\d)
    | \b(?:{"|".join([*WEEKDAYS, *MONTHS])})\b)""",
    re.VERBOSE,
)
_REACH = 32  # Characters: more than a date takes.


def touches_date(text: str, start: int, end: int) -> bool:
    """Whether any of `text[start:end]` is part of a date or a time of day."""
    before, own = text[max(start - _REACH, 0) : start].lower(), text[start:end].lower()
    for match in _DATE.finditer(before + own + text[end : end + _REACH].lower()):
        if match.end() > len(before):
            return match.start() < len(before) + len(own)
    return False


def is_date(text: str) -> bool:
    """Whether a value is no more than dates and times."""
    return bool(text) and not any(map(str.isalnum, _DATE.sub("", text.lower())))
