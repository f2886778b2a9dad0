"""Count shared memory that outlives its process: files in a tmpfs, and System V segments.

Only what the run is known to have made is counted. Of that, only the objects of `shm_open` and the
segments can ever be removed: a file that was written by its path may be anybody's data.
"""

import ctypes
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from leaklab.probe.new_files import SHARED_MEMORY_OBJECT

IPC_RMID = 0
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class SharedLeftovers:
    """What a run has left in shared memory."""

    objects: tuple[Path, ...] = ()
    segments: tuple[int, ...] = ()
    files: tuple[Path, ...] = ()

    def __add__(self, other: "SharedLeftovers") -> "SharedLeftovers":
        return SharedLeftovers(
            self.objects + other.objects, self.segments + other.segments, self.files + other.files
        )

    def remove_objects_and_segments(self) -> None:
        """Remove all but the files, which may be somebody's data."""
        for path in self.objects:
            with suppress(OSError):
                path.unlink()
        for number in self.segments:
            ctypes.CDLL(None).shmctl(number, IPC_RMID, None)


class SharedMemory:
    def __init__(self, notes: Path) -> None:
        """The probe appends the path of each new file and folder to `notes`."""
        self.notes, self._read_bytes = notes, 0
        self._paths: set[Path] = set()
        self._objects: set[Path] = set()
        self._older_segments = {number for number, _, _ in _segments()}
        self.pids: set[int] = set()
        """All that the run's processes have had."""

    def read(self) -> dict[str, int]:
        """Return the size and number of the run's files and segments."""
        sizes = [*self._files().values(), *self._own_segments().values()]
        pages = sum(max(1, -(-size // _PAGE_BYTES)) for size in sizes)
        return {"shared_bytes": pages * _PAGE_BYTES, "shared_files": len(sizes)}

    def leftovers(self) -> SharedLeftovers:
        """Return what the run has made and not removed."""
        files = self._files().keys()
        objects, others = files & self._objects, files - self._objects
        return SharedLeftovers(tuple(objects), tuple(self._own_segments()), tuple(others))

    def _files(self) -> dict[Path, int]:
        """Their sizes. A name that is gone is forgotten, since another program may use it next."""
        with self.notes.open("rb") as stream:
            stream.seek(self._read_bytes)
            new = stream.read().rpartition(b"\0")
        self._read_bytes += len(new[0] + new[1])
        for note in new[0].split(b"\0"):
            if os.path.lexists(name := note.removeprefix(SHARED_MEMORY_OBJECT)):
                self._paths.add(path := Path(os.fsdecode(name)))
                self._objects |= {path} if name != note else set()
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
                self._objects.discard(path)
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
    """Yield a counter whose notes have no name, so that a kill leaves no file behind."""
    with tempfile.TemporaryFile() as notes:
        yield SharedMemory(Path(f"/proc/{os.getpid()}/fd/{notes.fileno()}"))
