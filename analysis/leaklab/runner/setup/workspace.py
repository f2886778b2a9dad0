"""The workspace of a run is its folder, its interpreter and its cache."""

import fcntl
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.errors import LeaklabError

Cached = Callable[[str, str, Callable[[Path], None]], Path]
"""Given a section, a key and what fills a folder: that folder, filled once for each key."""


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """The case's, or the working folder of a run in place."""
    python: Path
    cache_root: Path | None = None
    """None where nothing is built or prepared."""
    cached: Cached | None = None
    isolated: bool = False
    """The Python is one that leaklab made, and is to import nothing of the user's."""
    carried_packages: Path | None = None
    go_variables: Mapping[str, str] = field(default_factory=dict)
    vendor: Callable[[Path], Path] | None = None
    """Puts the locked Go modules into a copy of the case, and returns their folder."""


class SetupError(LeaklabError):
    """A run cannot start. Its record gets the `reason`, and the text as its log."""

    def __init__(self, log: str, reason: str = "had no environment") -> None:
        super().__init__(log)
        self.reason = reason


def cached_below(root: Path) -> Cached:
    """For an interpreter of the user's, which may change: nothing made with it outlives `root`."""

    def cached(section: str, key: str, make: Callable[[Path], None]) -> Path:
        folder = root / section / key
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (made := folder.with_suffix(".made")).exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                made.touch()
        return folder

    return cached
