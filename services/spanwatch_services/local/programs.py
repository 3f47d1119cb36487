"""Find a program, and install it if it is missing."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from spanwatch.errors import SpanwatchError
from spanwatch_services.local.processes import failed

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "spanwatch"


class Program(NamedTuple):
    """A program's names on the search path, and the package that holds it in each package manager."""

    names: tuple[str, ...]
    apt: str | None = None
    brew: str | None = None
    conda: str | None = None
    apt_starts_service: bool = False

    def find(self) -> str | None:
        folders = [str(self._prefix / "bin"), *os.get_exec_path()]
        if self.brew and (brew := shutil.which("brew")):  # Homebrew keeps some programs, like Java, off PATH.
            folders.insert(0, str(Path(brew).parent.parent / "opt" / self.brew / "bin"))
        found = (shutil.which(name, path=os.pathsep.join(folders)) for name in self.names)
        return next(filter(None, found), None)

    def require(self) -> str:
        """The program's path, after installing it if need be."""
        return self.find() or self.install()

    def install(self) -> str:
        """Install with the first package manager that we have the rights to use, and say so first."""
        commands = self._install_commands()
        print(f"{self.names[0]} is missing. Installing it with:", file=sys.stderr)
        output = ""
        for command in commands:
            print(f"    {shlex.join(command)}", file=sys.stderr)
            output += subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
            ).stdout
        if (path := self.find()) is None:
            raise failed(f"could not install {self.names[0]}", output)
        return path

    @property
    def _prefix(self) -> Path:
        return CACHE / "programs" / (self.conda or self.names[0]).partition(">")[0]

    def _install_commands(self) -> list[list[str]]:
        apt = self.apt if shutil.which("apt-get") else None
        if apt and (root := _as_root()) is not None:
            apt_get = [*root, "apt-get", "-o", "DPkg::Lock::Timeout=300"]
            commands = [[*apt_get, "update"], [*apt_get, "install", "-y", "--no-install-recommends", apt]]
            if self.apt_starts_service and Path("/run/systemd/system").exists():
                commands.append([*root, "systemctl", "disable", "--now", apt])
            return commands
        if self.brew and shutil.which("brew"):
            return [["brew", "install", self.brew]]
        if self.conda and shutil.which("micromamba"):
            return [["micromamba", "create", "-y", "-p", str(self._prefix), "-c", "conda-forge", self.conda]]
        advice = f"run `sudo apt-get install {apt}`" if apt else "install it"
        raise SpanwatchError(f"{self.names[0]} is missing: {advice}, then try again")


def _as_root() -> list[str] | None:
    """What to put before a command to run it as root without asking for a password; None if we can't."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0:
        return ["sudo", "-n"]
    return None
