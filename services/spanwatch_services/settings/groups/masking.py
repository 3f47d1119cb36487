"""What is masked and how, in files or topics."""

import codecs
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from spanwatch.errors import SpanwatchError
from spanwatch_services.settings.declaration import Group, setting

if TYPE_CHECKING:
    from spanwatch.labeling import Snapshot
    from spanwatch.masking import Masker


@dataclass(frozen=True, repr=False)
class MaskingSettings(Group):
    title = "Masks"

    mask_key_file: Path | None = setting(
        None, "A file with a secret key, so that equal values get equal pseudonyms.", example="mask.key"
    )
    mask_field: list[str] | None = setting(
        None, "A field to mask whole, at any depth.", metavar="NAME", example=["author"]
    )
    unmasked: list[str] | None = setting(
        None, "A label to leave as it is, such as ip or one of the model's.", metavar="LABEL", example=["ip"]
    )

    def masker(self, snapshot: "Snapshot | None") -> "Masker":
        from spanwatch.masking import Masker

        return Masker(
            snapshot, key=self._mask_key, unmasked=self.unmasked or (), fields=self.mask_field or ()
        )

    @cached_property
    def _mask_key(self) -> bytes | None:
        """Read once, since the file may be a pipe. What an editor adds to a file is no part of the key."""
        if self.mask_key_file is None:
            return None
        try:
            return self.mask_key_file.read_bytes().removeprefix(codecs.BOM_UTF8).strip()
        except OSError as error:
            # Not the path, which may be the key itself, given by mistake.
            raise SpanwatchError(f"can't read the file that mask_key_file names: {error.strerror}") from None
