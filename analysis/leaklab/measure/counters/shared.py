"""Shared memory that outlives its process: files in a tmpfs, and System V segments.

Only what the run is known to have made is counted and removed.
"""

import ctypes
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SHM = Path("/dev/shm")
# Elsewhere than in /dev/shm, fewer new files than these are taken for the program's output.
PILE_OF_FILES = 8
IPC_RMID = 0
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


class SharedMemory:
    def __init__(self, notes: Path) -> None:
        """The probe appends the path of each new file and folder to `notes`."""
        self.notes, self._read_bytes = notes, 0
        self._paths: set[Path] = set()
        self._older_segments = {number for number, _, _ in _segments()}
        self.pids: set[int] = set()
        """All that the run's processes have had."""

    def read(self) -> dict[str, int]:
        sizes = [*self._files().values(), *self._own_segments().values()]
        pages = sum(max(1, -(-size // _PAGE_BYTES)) for size in sizes)
        return {"shared_bytes": pages * _PAGE_BYTES, "shared_files": len(sizes)}

    def remove(self) -> None:
        elsewhere = [path for path in self._files() if not path.is_relative_to(SHM)]
        for path in self._paths:
            if path.is_relative_to(SHM) or len(elsewhere) >= PILE_OF_FILES:
                shutil.rmtree(path, ignore_errors=True)
                with suppress(OSError):
                    path.unlink()
        for number in self._own_segments():
            ctypes.CDLL(None).shmctl(number, IPC_RMID, None)

    def _files(self) -> dict[Path, int]:
        """Their sizes. A name that is gone is forgotten, since another program may use it next."""
        with self.notes.open("rb") as stream:
            stream.seek(self._read_bytes)
            new = stream.read().rpartition(b"\0")
        self._read_bytes += len(new[0] + new[1])
        names = {name for name in new[0].split(b"\0") if os.path.lexists(name)}
        self._paths |= {Path(os.fsdecode(name)) for name in names}
        sizes, pending = {}, list(self._paths)
        for path in pending:
            try:
                status = path.lstat()
                if stat.S_ISDIR(status.st_mode):
                    pending += (inner for inner in path.iterdir() if inner not in self._paths)
                else:
                    sizes[path] = status.st_size
            except OSError:
                self._paths.discard(path)
        return sizes

    def _own_segments(self) -> dict[int, int]:
        return {
            number: size
            for number, size, pid in _segments()
            if pid in self.pids and number not in self._older_segments
        }


def _segments() -> Iterator[tuple[int, int, int]]:
    """The id, the size and the creator of each."""
    with suppress(OSError):
        for line in Path("/proc/sysvipc/shm").read_text().splitlines()[1:]:
            _, number, _, size, creator, *_ = line.split()
            yield int(number), int(size), int(creator)


@contextmanager
def shared_memory() -> Iterator[SharedMemory]:
    """Its notes have no name of their own, so that a kill leaves none behind."""
    with tempfile.TemporaryFile() as notes:
        shared = SharedMemory(Path(f"/proc/{os.getpid()}/fd/{notes.fileno()}"))
        try:
            yield shared
        finally:
            shared.remove()
