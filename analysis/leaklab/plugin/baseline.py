"""Read and write the file of the leaks that a suite is known to have."""

import json
from collections.abc import Sequence
from pathlib import Path

import pytest

from leaklab.files import write_atomically
from leaklab.plugin.suspects import RerunResult

FORMAT = 1
# A known leak that grows this many times faster is a new one.
WORSE_FACTOR, LEAST_WORSE_BYTES = 2, 256


class Baseline:
    def __init__(self, path: Path | None, *, may_be_missing: bool) -> None:
        self.path = path
        self._known: dict[str, tuple[str, float]] = {}
        if path is None or (may_be_missing and not path.exists()):
            return
        try:
            saved = json.loads(path.read_bytes())
            if saved["format"] != FORMAT:
                raise pytest.UsageError(f"{path}: was written by a later leaklab. Upgrade it.")
            for test, leak in saved["leaks"].items():
                self._known[test] = str(leak["resource"]), float(leak["per_call"])
        except OSError as error:
            raise pytest.UsageError(
                f"{path}: {error.strerror}. Check the path, or write it with --leaks-update."
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise pytest.UsageError(
                f"{path}: is no baseline of leaks. Restore it, or name a new file."
            ) from None

    def covers(self, finding: RerunResult) -> bool:
        """Tell whether a leak is known, and has not become much worse."""
        resource, per_call = self._known.get(finding.test, ("", 0))
        if resource == "memory":
            per_call = max(per_call, LEAST_WORSE_BYTES)
        return resource == finding.resource and finding.per_call < WORSE_FACTOR * per_call

    def __contains__(self, test: str) -> bool:
        return test in self._known

    def update(self, findings: Sequence[RerunResult]) -> int:
        """Write the file and return its size. Suspects get an entry, or they would seem new."""
        assert self.path
        for finding in findings:
            if finding.verdict == "no-leak":
                self._known.pop(finding.test, None)
            elif finding.per_call and not (self.covers(finding) and finding.verdict != "leak"):
                self._known[finding.test] = finding.resource, float(f"{finding.per_call:.3g}")
        leaks = {t: {"resource": r, "per_call": n} for t, (r, n) in sorted(self._known.items())}
        write_atomically(self.path, json.dumps({"format": FORMAT, "leaks": leaks}, indent=1) + "\n")
        return len(leaks)
