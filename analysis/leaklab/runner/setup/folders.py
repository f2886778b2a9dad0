"""Give a run its own view of the user's folders, and keep whatever it writes there.

An overlay is exact, keeps every path as it is, and costs nothing for a large folder. Where the
kernel allows none, as in many containers, the run works in a copy that links to what is large.
"""

import json
import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from leaklab.files import folder_lock
from leaklab.runner.isolation.guard import ENTER
from leaklab.runner.setup.scratch import OUR_TEMPORARY_FOLDERS, THIS_MACHINE, abandoned_folders

# Together these take under a second.
MOST_COPIED_BYTES, MOST_COPIED_ENTRIES = 128 * 2**20, 5000
_PREFIX = f"leaklab-files-{THIS_MACHINE}-"
# The parts of a run's folder. The last exists only until the others have been cleared.
_WRITTEN, _TEMPORARY, _WORK = "written", "tmp", "work"


@dataclass
class RunFolders:
    root: Path
    overlays: tuple[tuple[Path, Path, Path], ...] = ()
    copied: bool = False

    @property
    def temporary(self) -> Path:
        return self.root / _TEMPORARY

    @property
    def private(self) -> tuple[Path, ...]:
        return (self.root, *(folder for folder, _, _ in self.overlays))

    def view_of(self, path: Path) -> Path:
        """Return where the run finds one of the user's folders."""
        return _below(self.root / _WRITTEN, path.resolve()) if self.copied else path

    def kept(self) -> Path | None:
        """Return the folder with all the files that the finished run has left, if any."""
        holders = [parent for parent, _, names in os.walk(self.root) if names]
        return Path(os.path.commonpath(holders)) if holders else None


@contextmanager
def run_folders(private: Sequence[Path]) -> Iterator[RunFolders]:
    """Yield a run's TMPDIR and its view of the `private` folders. What it writes is kept."""
    for folder in abandoned_folders(f"{_PREFIX}*/{_WORK}"):
        _clear(folder.parent)
    folders = RunFolders(Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve())
    for name in (_WRITTEN, _TEMPORARY, _WORK):
        (folders.root / name).mkdir()
    with folder_lock(folders.root / _WORK):
        try:
            resolved = sorted({folder.resolve() for folder in private})
            tops = [folder for folder in resolved if not set(folder.parents) & set(resolved)]
            folders.overlays = _overlays(folders.root, tops)
            if tops and not folders.overlays:
                _copy(resolved, folders.root / _WRITTEN)
                folders.copied = True
            yield folders
        finally:
            _clear(folders.root)


def _below(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


def _overlays(root: Path, folders: Sequence[Path]) -> tuple[tuple[Path, Path, Path], ...]:
    """One for each folder, or none if any would not work."""
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).splitlines()
    hidden = [root, *(Path(line.split()[4].replace("\\040", " ")) for line in lines)]
    if not folders or any(folder in path.parents for folder in folders for path in hidden):
        return ()
    overlays = tuple(
        (folder, _below(root / _WRITTEN, folder), root / _WORK / str(number))
        for number, folder in enumerate(folders)
    )
    for _, upper, work in overlays:
        upper.mkdir(parents=True)
        work.mkdir()
    trial = [sys.executable, "-I", "-S", str(ENTER), json.dumps(overlays, default=str)]
    return () if subprocess.run(trial, capture_output=True, check=False).returncode else overlays


def _copy(folders: Sequence[Path], root: Path) -> None:
    """Copy them level by level up to the limits, and link to all else, also above them."""
    above = {parent for folder in folders for parent in folder.parents}
    pending, bytes_left, entries_left = [Path("/")], MOST_COPIED_BYTES, MOST_COPIED_ENTRIES
    for folder in pending:
        is_inside, copy = any(map(folder.is_relative_to, folders)), _below(root, folder)
        most = None if folder in above or folder in folders else max(entries_left, 0)
        entries = _entries(folder, most)
        if entries is None:
            copy.symlink_to(folder)
            continue
        entries_left -= len(entries) * is_inside
        copy.mkdir(exist_ok=True)
        for path, status in entries:
            is_here = is_inside and status.st_dev == folder.stat().st_dev
            if path in above or path in folders or (is_here and stat.S_ISDIR(status.st_mode)):
                pending.append(path)
                continue
            is_a_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
            if is_here and is_a_file and status.st_size <= bytes_left and entries_left >= 0:
                with suppress(PermissionError, FileNotFoundError):
                    shutil.copy2(path, copy, follow_symlinks=False)
                    bytes_left -= status.st_size
                    continue
            (copy / path.name).symlink_to(path)


def _entries(folder: Path, most: int | None) -> list[tuple[Path, os.stat_result]] | None:
    """The smallest first, or None if there are more than `most`."""
    found: list[tuple[Path, os.stat_result]] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if len(found) == most:
                return None
            with suppress(OSError):
                if not entry.name.startswith(OUR_TEMPORARY_FOLDERS):
                    found.append((Path(entry.path), entry.stat(follow_symlinks=False)))
    return sorted(found, key=lambda entry: entry[1].st_size)


def _clear(root: Path) -> None:
    """Remove all but the files that the run has written."""
    for parent, folders, names in os.walk(root, topdown=False):
        folder = Path(parent)
        for path in (folder / name for name in (*names, *folders)):
            with suppress(OSError):
                if _holds_nothing_new(path, root / _WRITTEN):
                    path.unlink()
        with suppress(OSError):
            if folder != root / _WORK:
                folder.rmdir()
    for kernels in (root / _WORK).glob("*/*"):  # which it makes with no permissions
        kernels.chmod(0o700)
    shutil.rmtree(root / _WORK, ignore_errors=True)
    with suppress(OSError):
        root.rmdir()


def _holds_nothing_new(path: Path, written: Path) -> bool:
    """An overlay marks what was removed with a device, and copies a file that is merely opened."""
    status = path.lstat()
    if stat.S_ISDIR(status.st_mode):
        return False
    is_data = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
    if not is_data or path.parent.name == "__pycache__":
        return True
    if not path.is_relative_to(written):
        return False
    original = Path("/", path.relative_to(written))
    if path.is_symlink():
        return path.readlink() == original or path.readlink() == original.readlink()
    was = original.lstat()
    return (status.st_size, status.st_mtime_ns) == (was.st_size, was.st_mtime_ns)
