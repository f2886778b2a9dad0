"""Edit a file of a package, in a copy that belongs to one arm."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.errors import LeaklabError
from leaklab.files import hash_file

if TYPE_CHECKING:
    from leaklab.cases.recipes import Patch


def apply_patch(patch: Patch, package: Path) -> Path:
    """`package` is the copy's folder. Returns the edited file."""
    path, name = package / patch.file, f"{patch.package}: {patch.file}"
    if not path.is_file():
        raise LeaklabError(f"{name}: is no file that the program uses. Correct the patch's file.")
    if not path.parent.resolve().is_relative_to(package.resolve()):
        raise LeaklabError(f"{name}: lies behind a link out of the package, and cannot be patched.")
    if (sha256 := hash_file(path)) != patch.sha256:
        raise LeaklabError(
            f"{name}: has the SHA-256 {sha256}, and the patch is for {patch.sha256}. "
            "Check that the edits suit this version, and then give its hash."
        )
    text = path.read_bytes()
    # A case file cannot tell CRLF from LF, so its line ends mean the patched file's.
    newline = "\r\n" if b"\r\n" in text else "\n"
    for number, edit in enumerate(patch.edits, 1):
        old, new = (part.replace("\n", newline).encode() for part in (edit.find, edit.replace))
        if (found := text.count(old)) != 1:
            raise LeaklabError(
                f"{name}: has the text of edit {number} in {found} places. "
                "Give `find` text that stands in exactly one."
            )
        text = text.replace(old, new)
    mode = path.stat().st_mode
    path.unlink()  # it may be a link to a shared file
    path.write_bytes(text)
    path.chmod(mode)
    return path
