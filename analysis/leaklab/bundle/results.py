"""Pack a bundle's results into one file, for `leaklab report` or for another machine."""

import io
import zipfile
import zlib
from pathlib import Path

from leaklab.errors import InputError
from leaklab.files import write_atomically

MAX_UNPACKED_BYTES = 2**30


def zip_beside(folder: Path) -> Path:
    """Return the path of the archive of a results folder."""
    return folder.with_name(f"{folder.name}.zip")


def pack(folder: Path) -> None:
    """Write the archive, without the hidden files that another run is still writing."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        for path in sorted(folder.glob("results/*/*/*/[!.]*")):
            archive.write(path, path.relative_to(folder))
    write_atomically(zip_beside(folder), content.getvalue())


def unpack(path: Path, folder: Path) -> None:
    """Extract the archive's files, except those that the folder has already."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if not all(member.filename.startswith("results/") for member in members):
                raise InputError(f"{path}: is not a bundle's results. Move it, or name another.")
            if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise InputError(f"{path}: holds over 1 GiB. Unpack it, and name the folder.")
            archive.extractall(folder, [m for m in members if not (folder / m.filename).exists()])
    except (zipfile.BadZipFile, zlib.error):
        raise InputError(f"{path}: is cut short or damaged. Copy it again.") from None
