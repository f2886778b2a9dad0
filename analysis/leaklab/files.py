"""Write files whole, lock them, and name content by its hash."""

import errno
import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

PARTIAL_FILES = ".*.partial"
_FULL_BYTES = 2**20


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Leave either the old file or the whole new one, whenever the writer dies."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as stream:
            for part in [content] if isinstance(content, str | bytes) else content:
                stream.write(part.encode(errors="replace") if isinstance(part, str) else part)
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def sync_file_system(folder: Path) -> None:
    """Flush a folder's whole file system, since an fsync for each file would take minutes."""
    import ctypes

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)


def is_full(folder: Path) -> bool:
    """Tell whether a folder's disk has less than 1 MiB free."""
    with suppress(OSError):
        usage = shutil.disk_usage(folder)
        return usage.free < _FULL_BYTES <= usage.total
    return False


def require_disk_space(*folders: Path) -> None:
    """Raise OSError if the disk of any of these folders is full."""
    for folder in filter(is_full, folders):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(folder))


@contextmanager
def reserve_disk_space(folder: Path, size_bytes: int) -> Iterator[None]:
    """Hold room for what is written after the block, whatever fills the disk meanwhile."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryFile(dir=folder) as stream:
        try:
            os.posix_fallocate(stream.fileno(), 0, size_bytes)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise OSError(error.errno, error.strerror, str(folder)) from None
        yield


@contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Lock a folder, or raise BlockingIOError. A killed holder leaves no lock behind."""
    import fcntl  # Windows has none, and can still import leaklab

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(descriptor)


def is_compiled_source(name: str) -> bool:
    """Tell whether an edit to a file of this name has an effect only after a build."""
    suffixes = r"[ch](pp|xx)?|cc|hh|cuh?|pyx|px[di]|rs|f(90)?|go|m|src|in|tp"
    return bool(re.fullmatch(rf"(?i).*\.({suffixes})", name))


def hash_value(value: object) -> str:
    """Return the SHA-256 of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def hash_file(path: Path) -> str:
    """Return the SHA-256 of a file's bytes."""
    digest = hashlib.sha256()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def hash_files(root: Path, paths: Iterable[Path]) -> str:
    """Return one SHA-256 over the files' bytes and their names below `root`."""
    return hash_value({path.relative_to(root).as_posix(): hash_file(path) for path in paths})


@functools.cache
def code_sha256(*parts: str) -> str:
    """Hash leaklab's own files and folders of these names."""
    root = Path(__file__).parent
    paths = {path for part in parts for path in (root / part, *(root / part).rglob("*"))}
    return hash_files(root, (path for path in paths if path.is_file() and path.suffix != ".pyc"))


def bundled_root() -> Path:
    """Return the folder with the Snakefile and repros/: in the package, or else the clone."""
    package = Path(__file__).parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]


def capture(
    command: Sequence[str | Path], text: str = "", **options: Any
) -> "subprocess.CompletedProcess[str]":
    """Run a short command with `text` as its input, and capture its output as text."""
    options = {"encoding": "utf-8", "errors": "replace", **options}
    return subprocess.run(command, input=text, capture_output=True, check=False, **options)


def find_program(name: str, base: Path = Path()) -> Path | None:
    """Find a program by its path or on PATH. A virtual environment's link is not resolved."""
    found = shutil.which(base.absolute() / Path(name).expanduser() if os.sep in name else name)
    return Path(found).absolute() if found else None
