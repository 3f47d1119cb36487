"""The levels that log formats give as signs and numbers."""

from spanwatch.log_levels import LETTERS, LEVELS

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
