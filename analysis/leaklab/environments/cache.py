"""Keep the cache folder, which many processes use at once."""

import fcntl
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from leaklab.errors import LeaklabError
from leaklab.files import require_disk_space, sync_file_system

# `clear` removes these and nothing else, whatever folder LEAKLAB_CACHE names.
SECTIONS = (
    *("environments", "builds", "prepared", "downloads", "requests", "wheels", "charts"),
    *("tools", "bisections", "runs"),
)
_COMPLETE = ".leaklab-complete"


def cache_root() -> Path:
    """Return the folder that LEAKLAB_CACHE names, or else the user's cache folder."""
    if chosen := os.environ.get("LEAKLAB_CACHE"):
        return Path(chosen).expanduser().resolve()
    import platformdirs  # a bundle has none, and names its own root

    return platformdirs.user_cache_path("leaklab")


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    """The kernel drops the lock with its holder, so a killed job blocks nobody."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as stream:
        fcntl.flock(stream, mode)
        yield


@contextmanager
def in_use() -> Iterator[None]:
    """Keep `clear` away while the block runs. A cache that cannot be written can still be read."""
    path = cache_root() / "in-use.lock"
    with ExitStack() as stack:
        try:
            stack.enter_context(_locked(path, fcntl.LOCK_SH))
        except OSError:
            with suppress(OSError):
                fcntl.flock(stack.enter_context(path.open()), fcntl.LOCK_SH)
        yield


@contextmanager
def download_lock(name: str) -> Iterator[None]:
    """Let one download run at a time. Waiting inside another's would look like a stall."""
    with _locked(cache_root() / "downloads" / f"{name}.lock", fcntl.LOCK_EX):
        yield


def is_cached(section: str, key: str) -> bool:
    """Tell whether an entry is complete."""
    return (cache_root() / section / key / _COMPLETE).exists()


def cached(section: str, key: str, build: Callable[[Path], None], root: Path | None = None) -> Path:
    """Return an entry's folder, which the first caller builds while the others wait.

    It is built in place, because a conda prefix cannot be moved.
    """
    folder = (root or cache_root()) / section / key
    if (folder / _COMPLETE).exists():
        return folder
    try:
        with _locked(folder.with_suffix(".lock"), fcntl.LOCK_EX):
            if not (folder / _COMPLETE).exists():
                _fill(folder, build)
    except OSError as error:
        raise LeaklabError(
            f"{error.filename or folder}: {error.strerror or error}. "
            "Give the cache room and the right to write, or name another with LEAKLAB_CACHE."
        ) from None
    return folder


def _fill(folder: Path, build: Callable[[Path], None]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        build(folder)
        require_disk_space(folder)  # or else a build that ignores errors may have left half a file
        sync_file_system(folder)  # or else a power cut may leave the mark, and not the files
    except Exception:
        try:
            require_disk_space(folder)
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _COMPLETE).touch()


def size_bytes() -> int:
    """Return the cache's size, in which a hard-linked file counts once."""
    sizes = {}
    for section in SECTIONS:
        for parent, _, names in os.walk(cache_root() / section):
            for name in names:
                with suppress(FileNotFoundError):  # a run may be at work
                    status = Path(parent, name).lstat()
                    sizes[status.st_ino] = status.st_size
    return sum(sizes.values())


def clear() -> None:
    """Remove all entries, unless a run is using the cache."""
    try:
        with _locked(cache_root() / "in-use.lock", fcntl.LOCK_EX | fcntl.LOCK_NB):
            for folder in (cache_root() / section for section in SECTIONS):
                # Unmarked first, so that an interrupted removal leaves nothing that looks whole.
                for marker in folder.glob(f"*/{_COMPLETE}"):
                    marker.unlink()
                if folder.exists():
                    sync_file_system(folder)
                    shutil.rmtree(folder)
    except BlockingIOError:
        raise LeaklabError(f"{cache_root()}: a run is using it. Try again when it ends.") from None
