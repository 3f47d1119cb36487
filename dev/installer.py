"""Installs system software for `make`. It is here so that the installed package can't."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from spanwatch_services.local.processes import failed
from spanwatch_services.local.programs import Program


def ensure(program: Program) -> str:
    """The program's path, after installing it if need be."""
    return program.find() or install(program)


def install(program: Program) -> str:
    """Install with the first package manager that we have the rights to use, and say so first."""
    commands = _install_commands(program)
    if not commands:
        return program.require()  # Tells the user what to run.
    print(f"{program.names[0]} is missing. Installing it with:", file=sys.stderr)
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
    if (path := program.find()) is None:
        raise failed(f"could not install {program.names[0]}", output)
    return path


def _install_commands(program: Program) -> list[list[str]]:
    apt = program.apt if shutil.which("apt-get") else None
    if apt and (root := _as_root()) is not None:
        apt_get = [*root, "apt-get", "-o", "DPkg::Lock::Timeout=300"]
        commands = [[*apt_get, "update"], [*apt_get, "install", "-y", "--no-install-recommends", apt]]
        if program.apt_starts_service and Path("/run/systemd/system").exists():
            commands.append([*root, "systemctl", "disable", "--now", apt])
        return commands
    if program.brew and shutil.which("brew"):
        return [["brew", "install", program.brew]]
    if program.conda and shutil.which("micromamba"):
        prefix = str(program.conda_prefix)
        return [["micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", program.conda]]
    return []


def _as_root() -> list[str] | None:
    """What to put before a command to run it as root without asking for a password; None if we can't."""
    if os.geteuid() == 0:
        return []
    if shutil.which("sudo") and subprocess.run(["sudo", "-n", "true"], capture_output=True).returncode == 0:
        return ["sudo", "-n"]
    return None
