"""`python -m dev.settings_docs` writes the sample settings file and the manual's tables from the settings."""

import json
from itertools import groupby
from pathlib import Path

from dev import ROOT
from spanwatch_services.settings.declaration import Setting
from spanwatch_services.settings.settings import KEYS

SAMPLE, MANUAL = ROOT / "config/spanwatch.toml", ROOT / "docs/reference/settings.md"

_SAMPLE_START = """\
# Every setting, with its default; one whose default is to be unset shows an example.
# Remove the # from what you change, and name this file with --config or SPANWATCH_CONFIG.
# A flag or a SPANWATCH_* variable overrides it. docs/reference/settings.md has the details.
"""
_SAMPLE_END = """\
### librdkafka properties for every Kafka client. Keep this table and the next last.

# [librdkafka]
# security.protocol = "SASL_SSL"
# sasl.mechanism = "SCRAM-SHA-512"
# sasl.username = "spanwatch"
## Give the password as SPANWATCH_LIBRDKAFKA_SASL_PASSWORD.

### Properties of Confluent's Schema Registry client.

# [registry_properties]
# ssl.ca.location = "registry-ca.pem"
## Give USER:PASSWORD as SPANWATCH_REGISTRY_PROPERTIES_BASIC_AUTH_USER_INFO.
"""


def generated() -> dict[Path, str]:
    """What each file should hold."""
    introduction, _, rest = MANUAL.read_text().partition("## All settings\n")
    notes = rest[rest.index("\n## ") :]
    return {SAMPLE: _sample(), MANUAL: f"{introduction}## All settings\n{_tables()}{notes}"}


def _groups() -> dict[str, list[Setting]]:
    groups = {title: list(settings) for title, settings in groupby(KEYS.values(), lambda each: each.title)}
    return {"Connection": groups["Connection"]} | groups


def _sample() -> str:
    paragraphs = [_SAMPLE_START]
    for title, settings in _groups().items():
        paragraphs.append(f"### {title}\n")
        for setting in settings:
            if setting.default == {}:
                continue
            value = setting.example if setting.default is None else setting.default
            if value is None:
                raise SystemExit(f"the setting {setting.key} has no default, so it needs an `example`")
            paragraphs.append(f"## {setting.description}\n# {setting.key} = {json.dumps(value)}\n")
    return "\n".join([*paragraphs, _SAMPLE_END])


def _tables() -> str:
    lines = []
    for title, settings in _groups().items():
        lines += ["", f"### {title}", "", "| Setting | Default | Meaning |", "|---|---|---|"]
        for setting in settings:
            default = (
                "" if setting.default in (None, {}) else "`" + json.dumps(setting.default).strip('"') + "`"
            )
            is_list = setting.kind == list[str]
            meaning = setting.description.replace("|", r"\|") + (" Takes a list." if is_list else "")
            lines.append(f"| `{setting.key}` | {default} | {meaning} |")
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text)
