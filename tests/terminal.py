"""Runs a command as a person would see it."""

import os
import pty
import re
import subprocess
import tempfile
from contextlib import suppress

from spanwatch_services.local.workers import clean_environment

STYLE = re.compile(r"\x1b\[[0-9;]*m")


def run_on_terminal(command, cwd=None, env=None, errors_too=False):
    """Standard output is a terminal of 100 columns, and so is standard error with `errors_too`."""
    env = clean_environment({"TERM": "xterm-256color", "COLUMNS": "100", "NO_COLOR": "", **(env or {})})
    screen, terminal = pty.openpty()
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=terminal,
            stderr=terminal if errors_too else errors,
            cwd=cwd,
            env=env,
        )
        os.close(terminal)
        shown = b""
        with suppress(OSError):  # How Linux says that the other end has closed.
            while chunk := os.read(screen, 65536):
                shown += chunk
        os.close(screen)
        process.wait()
        errors.seek(0)
        stdout = shown.decode().replace("\r\n", "\n")
        return subprocess.CompletedProcess(command, process.returncode, stdout, errors.read().decode())
