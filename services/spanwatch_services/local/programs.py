"""Finds the programs that the demo and the tests start. It never installs one: it says how."""

import os
import shutil
from pathlib import Path
from typing import NamedTuple

from spanwatch.errors import SpanwatchError

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spanwatch"


class Program(NamedTuple):
    """A program's names on the search path, and the package that holds it in each package manager."""

    names: tuple[str, ...]
    apt: str | None = None
    brew: str | None = None
    conda: str | None = None
    apt_starts_service: bool = False

    def find(self) -> str | None:
        folders = [str(self.conda_prefix / "bin"), *os.get_exec_path()]
        if self.brew and (brew := shutil.which("brew")):  # Homebrew keeps some programs, like Java, off PATH.
            folders.insert(0, str(Path(brew).parent.parent / "opt" / self.brew / "bin"))
        found = (shutil.which(name, path=os.pathsep.join(folders)) for name in self.names)
        return next(filter(None, found), None)

    def require(self) -> str:
        """The program's path. If it is missing, the error says how to install it."""
        if path := self.find():
            return path
        if self.apt and shutil.which("apt-get"):
            advice = f"run `sudo apt-get install {self.apt}`"
        elif self.brew and shutil.which("brew"):
            advice = f"run `brew install {self.brew}`"
        else:
            advice = "install it"
        raise SpanwatchError(f"{self.names[0]} is missing: {advice}, then try again")

    @property
    def conda_prefix(self) -> Path:
        """Where `make` installs it, if it does so with micromamba."""
        return CACHE / "programs" / (self.conda or self.names[0]).partition(">")[0]
