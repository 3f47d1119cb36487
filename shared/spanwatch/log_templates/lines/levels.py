"""The spellings of a level."""

_NAMES = (
    "TRACE VERBOSE FINEST FINER FINE DEBUG INFO INFORMATION LOG NOTE NOTICE WARN WARNING ERROR SEVERE"
    " CRITICAL ALERT EMERGENCY FATAL PANIC"
)
LEVELS = {name: name for name in _NAMES.split()} | {
    **{"TRC": "TRACE", "VRB": "VERBOSE", "DBG": "DEBUG", "DBUG": "DEBUG", "INF": "INFO", "WRN": "WARN"},
    **{"ERR": "ERROR", "ERRO": "ERROR", "CRIT": "CRITICAL", "EMERG": "EMERGENCY", "FTL": "FATAL"},
}
"""The level that is written out, for each word in upper case."""

LETTERS = {"V": "VERBOSE", "D": "DEBUG", "I": "INFO", "W": "WARN", "E": "ERROR", "F": "FATAL"}
REDIS_SIGNS = {".": "DEBUG", "-": "VERBOSE", "*": "NOTICE", "#": "WARNING"}
SYSLOG_SEVERITIES = ("EMERGENCY", "ALERT", "CRITICAL", "ERROR", "WARNING", "NOTICE", "INFO", "DEBUG")

_PINO_NUMBERS = {"10": "TRACE", "20": "DEBUG", "30": "INFO", "40": "WARN", "50": "ERROR", "60": "FATAL"}
_NUMBERS = {str(number): level for number, level in enumerate(SYSLOG_SEVERITIES)} | _PINO_NUMBERS


def level_of_field(value: str) -> str:
    """The level that a field such as `"level": 50` gives, or "" if it gives none."""
    upper = value.upper()
    return (
        LEVELS.get(upper) or LETTERS.get(upper) or _NUMBERS.get(value) or (upper if value.isalpha() else "")
    )
