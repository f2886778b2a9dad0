"""Find the blocks of a waiting process that nothing points to, as LeakSanitizer does.

It reads the process from outside and leaves its allocators in place, so it needs no run of its own.
The work is done in C, since a process with PyTorch has ten million pointers to follow.
"""

import functools
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from leaklab.environments.cache import cached
from leaklab.errors import LeaklabError
from leaklab.files import hash_value

HERE = Path(__file__).parent
WITHIN_S = 120


class Totals(NamedTuple):
    lost_bytes: int
    lost_blocks: int
    live_bytes: int
    malloc_bytes: int
    """Malloc's part of the live bytes, to be checked against its own account."""


@functools.cache
def scanner(cache_root: Path | None) -> Path | None:
    """Return the program that scans, which is compiled once, or None if it cannot be."""
    sources = sorted(HERE.glob("*.[ch]"))

    def build(folder: Path) -> None:
        command = ["cc", "-O2", "-std=gnu11", "-o", folder / "scan", HERE / "scan.c"]
        subprocess.run(command, capture_output=True, timeout=WITHIN_S, check=True)  # type: ignore[arg-type]

    try:
        key = f"scan-{hash_value([path.read_text() for path in sources])[:16]}"
        return cached("tools", key, build, cache_root) / "scan"
    except (OSError, subprocess.SubprocessError, LeaklabError):
        return None


def find_lost(program: Path, pid: int, types: Sequence[int]) -> Totals:
    """Scan a process that stands still, or raise OSError.

    `types` are the addresses of Python's `type` and `list` in it, if they are known.
    """
    command = [str(word) for word in (program, pid, *(types or (0, 0)))]
    try:
        done = subprocess.run(command, capture_output=True, timeout=WITHIN_S, check=True)
    except subprocess.SubprocessError as error:
        raise OSError(f"process {pid} could not be scanned") from error
    return Totals(*map(int, done.stdout.split()))
