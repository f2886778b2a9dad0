"""List the files, pipes and sockets that a process has open."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


class OpenFile:
    def __init__(self, link: Path) -> None:
        self.link, self.target = link, str(link.readlink())

    @property
    def flags(self) -> int:
        lines = (self.link.parents[1] / "fdinfo" / self.link.name).read_text().splitlines()
        return int(next(line for line in lines if line.startswith("flags:")).split()[1], 8)


def open_files(pid: int) -> Iterator[OpenFile]:
    """Yield those of a process's descriptors that can be read."""
    with suppress(OSError):
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                yield OpenFile(link)
