"""`spanwatch logs`: a record for each entry of raw logs."""

import os
import re
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spanwatch_services.cli.inputs import Files, progress, reads_only
from spanwatch_services.cli.options import with_flags
from spanwatch_services.cli.outputs import FileKind, prepare_output
from spanwatch_services.errors import explaining_os_errors
from spanwatch_services.memory import freeze_loaded_objects
from spanwatch_services.settings.groups.log_templates import LogTemplateSettings
from spanwatch_services.settings.settings import Settings
from spanwatch_services.terminal import display, log_display

if TYPE_CHECKING:
    from spanwatch.formats import ReadOptions
    from spanwatch.log_templates import LogParser

TEMPLATES = FileKind(
    "a file of spanwatch's templates", re.compile(rb'(?:\xef\xbb\xbf)?\s*{\s*"spanwatch_templates"')
)

_SAVE_SECONDS = 30
_SHOWN_ENTRIES = 10  # Of files. A terminal shows all that comes through standard input.


@with_flags(LogTemplateSettings, "time_format", "timezone")
@reads_only("encoding", "skip_bad")
def logs(settings: Settings, files: Files, reading: "ReadOptions") -> None:
    """Find the time, level, source, template and values of each log entry, with no model and no setting.

    Writes JSON Lines into a pipe. On a terminal, shows some entries and then the templates by count.

    Example: spanwatch logs app.log | spanwatch events -
    """
    from spanwatch.log_templates.files import read_entries
    from spanwatch_services.log_parsers import make_parser

    path = settings.templates
    saved_to = None if settings.frozen else path
    is_new = False
    if saved_to:
        prepare_output(saved_to, TEMPLATES, files)
        is_new = not saved_to.exists() or saved_to.stat().st_size == 0
    parser = make_parser(settings, None if is_new else path)
    freeze_loaded_objects()
    output = _Terminal(parser, files) if sys.stdout.isatty() else None

    batches = read_entries(files, reading.get("encoding"), reading.get("on_bad"))
    with _Saver(parser, saved_to) as saver, progress(batches, files, "Parsing", "-" not in files) as watched:
        file = None
        for batch in watched:
            if batch.file != file:
                file = batch.file
                parser.start_log(written_at=os.path.getmtime(file) if os.path.isfile(file) else None)
            records = saver.parse(batch.records)
            if output:
                output.add(records)
            else:
                display.write_output(records)
    if output:
        output.finish()


class _Terminal:
    def __init__(self, parser: "LogParser", files: list[str]) -> None:
        self._parser, self._is_live = parser, "-" in files
        self._first_records = b""

    def add(self, records: bytes) -> None:
        if self._is_live:
            log_display.show_entries(records, None)
        elif not self._first_records:  # They wait until the progress bar has gone.
            self._first_records = records

    def finish(self) -> None:
        log_display.show_entries(self._first_records, _SHOWN_ENTRIES)
        log_display.show_templates(self._parser.templates())


class _Saver:
    """Saves the templates now and then, and at the end: also after an error, Ctrl-C or SIGTERM."""

    def __init__(self, parser: "LogParser", path: Path | None) -> None:
        self._parser, self._path = parser, path
        self._saved_at = time.monotonic()
        self._is_learning = False  # If so, the templates may be half changed.

    def __enter__(self) -> "_Saver":
        if self._path:
            signal.signal(signal.SIGTERM, signal.default_int_handler)
        return self

    def __exit__(self, *_: Any) -> None:
        if not self._is_learning:
            self._save()

    def parse(self, entries: Any) -> bytes:
        self._is_learning = True
        records = self._parser.parse_json(entries)
        self._is_learning = False
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._save()
        return records

    def _save(self) -> None:
        self._saved_at = time.monotonic()
        if self._path:
            with explaining_os_errors(f"can't write {self._path}"):
                self._parser.save(self._path)
