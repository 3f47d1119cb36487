import logging
import re
from pathlib import Path

import pytest

from dev import settings_docs
from spanwatch.errors import SpanwatchError
from spanwatch_services import logs
from spanwatch_services.settings.groups.topics import TOPIC_ROLES
from spanwatch_services.settings.groups.worker import start_time
from spanwatch_services.settings.loader import load
from spanwatch_services.settings.settings import KEYS, Settings

ROOT = Path(__file__).parents[3]


@pytest.fixture
def from_file(tmp_path):
    def from_file(text, flags=None, environ=None):
        (tmp_path / "settings.toml").write_bytes(text.encode())
        return load(flags or {}, tmp_path / "settings.toml", environ or {})

    return from_file


def test_a_flag_beats_a_variable_which_beats_the_file(from_file):
    environ = {"SPANWATCH_NAME": "variable", "SPANWATCH_BATCH_SIZE": "7", "SPANWATCH_KAFKA": ""}
    settings = from_file('name = "file"\nbatch_size = 5\nkafka = "k:1"', {"name": "flag"}, environ)
    assert (settings.name, settings.batch_size, settings.kafka) == ("flag", 7, "k:1")


def test_properties_merge_one_by_one_however_they_are_spelled(from_file):
    settings = from_file(
        '[librdkafka]\nsasl.username = "u"\n"linger.ms" = 3\nacks = "1"',
        {"librdkafka": {"acks": "all"}},
        {"SPANWATCH_LIBRDKAFKA_SASL_PASSWORD": "p"},
    )
    assert settings.librdkafka == {"sasl.username": "u", "linger.ms": 3, "acks": "all", "sasl.password": "p"}


def test_a_file_saved_on_windows_with_a_bare_time_is_read(from_file):
    assert start_time(from_file("\ufefffrom = 1970-01-02T00:00:00Z\r\n").from_) == 86400


def test_the_sample_file_shows_every_setting_with_its_default(from_file):
    sample = (ROOT / "config/spanwatch.toml").read_text()
    assert from_file(sample) == Settings()
    uncommented = re.sub(r"^# (?=[\w.]+ = |\[)", "", sample, flags=re.MULTILINE)
    shown = from_file(uncommented)
    for key, declared in KEYS.items():
        assert re.search(rf"^\[?{key}\b", uncommented, re.MULTILINE), key
        if declared.default is not None and declared.default != {}:
            assert getattr(shown, declared.attribute) == declared.default
    assert [shown.topic(role) for role in TOPIC_ROLES] == [Settings().topic(role) for role in TOPIC_ROLES]


def test_the_sample_file_and_the_manual_are_up_to_date():
    for path, text in settings_docs.generated().items():
        assert path.read_text() == text, "run `python -m dev.settings_docs`"


def test_a_variable_is_read_as_people_write_it():
    environ = {"REDACT": "Yes", "FALSE_ALERTS": ".5", "BATCH_SIZE": "1_000", "MUTE": "a b\n\nc", "MODEL": "m"}
    settings = load({}, None, {f"SPANWATCH_{key}": value for key, value in environ.items()})
    assert (settings.redact, settings.false_alerts, settings.batch_size) == (True, 0.5, 1000)
    assert (settings.mute, settings.model) == (["a b", "c"], Path("m"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("bach_size = 1", "did you mean batch_size"),
        ("batch_size = 0", "setting batch_size"),
        ("review_below = nan", "setting review_below"),
        ('tokens = "letters"', "'words' or 'chars'"),
        ('name = "two words"', "setting name"),
        ('from = "yesterday"', "earliest, latest or a time"),
        ("redact = true\nfields = true", "redact forbids"),
        ('labeled_topic = "spanwatch.test"', "must all differ"),
        ("[librdkafka]\nenable.auto.commit = true", "enable.auto.commit itself"),
        ('librdkafka = "acks=1"', "must be a table"),
        ("model = 3", "setting model"),
        ('redact = "perhaps"', "true or false"),
        ("name = ", "can't read the settings"),
    ],
)
def test_a_bad_setting_is_named(from_file, text, message):
    with pytest.raises(SpanwatchError, match=message):
        from_file(text)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_logs_mask_secrets_even_in_a_traceback(capsys, monkeypatch, log_format):
    for attribute in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logs.log, attribute, getattr(logs.log, attribute))
    properties = {"sasl.password": "swordfish"}
    logs.configure(Settings(redis="redis://u:open%40sesame@h", librdkafka=properties, log_format=log_format))
    logs.log.log(logging.ERROR, "%s", "swordfish", exc_info=ValueError("open@sesame"))
    logged = capsys.readouterr().err
    assert logged.count("***") == 2
    assert not re.search("swordfish|sesame", logged)
