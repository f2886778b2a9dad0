"""The workspace of a run is its folder, its interpreter and its cache."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.errors import LeaklabError


@dataclass(frozen=True)
class Workspace:
    folder: Path
    """The case's, or the working folder of a run in place."""
    python: Path
    cache_root: Path | None = None
    """With an interpreter of the user's, which may change, this is a temporary folder."""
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
