"""Describe the range that is searched, and what each of its points has shown."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from packaging.version import Version

from leaklab.environments.git import Commit
from leaklab.environments.sources import Source
from leaklab.verdict.model import ArmVerdict


@dataclass(frozen=True)
class Point:
    label: str
    source: Source
    identity: str
    """Changes with what would be installed."""
    commit: Commit | None = None

    @property
    def name(self) -> str:
        """Return the version, or the commit with its subject."""
        return self.commit.named() if self.commit else self.label


@dataclass(frozen=True)
class Range:
    name: str
    kind: Literal["release", "commit"]
    points: tuple[Point, ...]
    """Oldest first, with both ends."""
    left_out: Mapping[str, str]
    """Releases between the ends, each with why it is not searched."""

    def left_out_between(self, low: int, high: int) -> dict[str, str]:
        """Return the releases between two points that are not searched, with the reasons."""
        first, last = self.points[low].label, self.points[high].label
        return {
            label: why
            for label, why in self.left_out.items()
            if Version(first) < Version(label) < Version(last)
        }


@dataclass(frozen=True)
class Measurement:
    verdict: ArmVerdict
    others: Mapping[str, str] = field(default_factory=dict)
    """The versions of the other packages."""
    measured: bool = False
    """It was run in this call: neither stored from an earlier one, nor impossible to install."""
    log: str = ""
    advice: str = ""
    """For the case that it decides nothing."""
