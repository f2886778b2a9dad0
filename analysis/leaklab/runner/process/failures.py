"""Tell a program's own failure from one that the machine brought on it.

A crash counts against a fix, and is never measured again. So where there is doubt, it is no crash.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from leaklab.files import is_full
from leaklab.runner.counters.gpu import is_out_of_memory
from leaklab.runner.process.cgroup import counted
from leaklab.runner.process.limits import Ending

_NO_SPACE = re.compile(r"no space left on device|disk quota exceeded", re.IGNORECASE)
_LAST_LINES = 5


class MachineFaults:
    """Made before the program starts."""

    def __init__(self, variables: Mapping[str, str], *, has_a_gpu: bool) -> None:
        self._has_a_gpu = has_a_gpu
        self._scratch = Path(variables.get("TMPDIR", "/tmp"))
        self._kills = _out_of_memory_kills()

    def cause_of(self, reason: str, log: str) -> Ending | None:
        """A program may have caught earlier errors, so only its last words count."""
        last_output = "\n".join([reason, *log.strip().splitlines()[-_LAST_LINES:]])
        if is_out_of_memory(last_output, has_a_gpu=self._has_a_gpu):
            return "gpu-out-of-memory", "ran out of GPU memory"
        if _NO_SPACE.search(last_output) or is_full(self._scratch):
            return "disk-full", "ran out of disk space"
        if _out_of_memory_kills() > self._kills:
            return "killed", "failed while the machine was out of memory"
        return None


def _out_of_memory_kills() -> int:
    return counted(Path("/proc/vmstat"), "oom_kill")
