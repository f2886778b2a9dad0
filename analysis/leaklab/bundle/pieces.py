"""Cut an archive of packages into files of a given size, and join them on the other machine."""

import compileall
import hashlib
import shutil
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import IO

from leaklab.errors import InputError
from leaklab.files import hash_file, hash_value, write_atomically

Pieces = Mapping[str, str]
"""The name and the SHA-256 of each piece of one archive, in order."""


def names_beside(bundle: Path) -> Iterator[Path]:
    """Yield the paths that a bundle's pieces get, in order."""
    for number in range(1, 10**6):
        yield bundle.with_name(f"{bundle.stem}.piece{number:02}")


def cut(archive: IO[bytes], names: Iterator[Path], size_bytes: int) -> Pieces:
    """Write the archive in pieces of that size, and return their names and hashes."""
    pieces = {}
    for content, path in zip(iter(partial(archive.read, size_bytes), b""), names, strict=False):
        write_atomically(path, content)
        pieces[path.name] = hashlib.sha256(content).hexdigest()
    return pieces


def missing(pieces: Pieces, bundle: Path) -> list[str]:
    """List the pieces that are neither beside the bundle nor unpacked already."""
    if _place_of(pieces, bundle).exists():
        return []
    return [name for name in pieces if not bundle.with_name(name).exists()]


def unpacked(pieces: Pieces, bundle: Path) -> Path:
    """Return the folder of the packages, which is unpacked once and stays beside the bundle."""
    folder = _place_of(pieces, bundle)
    if folder.exists():
        return folder
    unfinished = folder.with_suffix(".partial")
    shutil.rmtree(unfinished, ignore_errors=True)
    unfinished.mkdir(parents=True)
    with tempfile.TemporaryFile(dir=folder.parent) as joined:
        for name, sha256 in pieces.items():
            path = bundle.with_name(name)
            if hash_file(path) != sha256:
                raise InputError(f"{path}: is cut short, or is another bundle's. Copy it again.")
            joined.write(path.read_bytes())
        with zipfile.ZipFile(joined) as archive:
            for member in archive.infolist():
                Path(archive.extract(member, unfinished)).chmod(member.external_attr >> 16 & 0o755)
    # Or the first run would compile them, and be larger than its repeats.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        compileall.compile_dir(unfinished, quiet=2)
    return unfinished.rename(folder)


def _place_of(pieces: Pieces, bundle: Path) -> Path:
    return bundle.with_suffix(".packages") / hash_value([*pieces.values()])[:16]
