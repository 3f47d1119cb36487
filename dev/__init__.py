"""Tools for working on spanwatch. They are not part of the package."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
