"""The levels of log entries: how programs spell them, and how severe each is."""

_DEBUG_LEVELS = ("TRACE", "VERBOSE", "FINEST", "FINER", "FINE", "DEBUG")
ROUTINE_LEVELS = (*_DEBUG_LEVELS, "INFO", "INFORMATION", "LOG", "NOTE", "NOTICE")
WARNING_LEVELS = ("WARN", "WARNING")
FATAL_LEVELS = ("CRITICAL", "ALERT", "EMERGENCY", "FATAL", "PANIC")
ERROR_LEVELS = ("ERROR", "SEVERE", *FATAL_LEVELS)

LEVELS = {name: name for name in (*ROUTINE_LEVELS, *WARNING_LEVELS, *ERROR_LEVELS)} | {
    **{"TRC": "TRACE", "VRB": "VERBOSE", "DBG": "DEBUG", "DBUG": "DEBUG", "INF": "INFO", "WRN": "WARN"},
    **{"ERR": "ERROR", "ERRO": "ERROR", "CRIT": "CRITICAL", "EMERG": "EMERGENCY", "FTL": "FATAL"},
}
"""The level that is written out, for each word in upper case."""

LETTERS = {"V": "VERBOSE", "D": "DEBUG", "I": "INFO", "W": "WARN", "E": "ERROR", "F": "FATAL"}
