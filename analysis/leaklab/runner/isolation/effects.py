"""Tell which of a run's system calls have a lasting effect, and refuse those of unasked passes.

An effect lasts if it changes a file that is not the run's own, or reaches a program outside the
run. A script's loop is run past its end only if the passes that it asked for had none. From then on
a call that would have one fails before it is made, and the loop is stopped.
"""

import errno
import os
import re
import shutil
import stat
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from leaklab.probe.script.running import FIRST_PASS, MAY_GO_ON
from leaklab.runner.counters.descriptors import open_files
from leaklab.runner.isolation import syscalls
from leaklab.runner.isolation.peers import Peers
from leaklab.runner.isolation.syscalls import Call
from leaklab.watchdog import descendants

_SHARED_MAPPING = re.compile(rb"^\S+ .w.s \S+ \S+ \d+ +(/.*)$", re.MULTILINE)
# /dev/stdout and its like name a descriptor, whose writes are judged by what lies behind it.
_NO_FILE = re.compile(r"/proc/|/dev/(fd/|std|tty$|null$|zero$|full$|u?random$)|.*/__pycache__(/|$)")
_MOST_ADDRESS_BYTES = 128


class Effects:
    """Each effect is a phrase with no subject, such as 'write to data.db'."""

    def __init__(self, root_pid: int, scratch: Sequence[Path], private: Sequence[Path]) -> None:
        """The folders are those of `guard.Isolation`."""
        self._root_pid, self._peers = root_pid, Peers(root_pid)
        self._scratch, self._private = scratch, (*scratch, *private)
        self._shared = ""
        self.reason = ""
        """Why the loop was not run past its end, or no further."""
        self.has_refused = False
        self._in_passes = self._past_the_end = False
        self._made_in_set_up: set[Path] = set()
        self._made_in_passes: set[Path] = set()
        self._made_unasked: set[Path] = set()
        self._truncated: set[Path] = set()
        self._used_folders: set[Path] = set()
        """Those in which the written passes made files."""
        self._strangers: dict[str, str] = {}
        """By the name that /proc has for a socket."""

    def answer(self, call: Call) -> int | None:
        """Answer a call as `syscalls.serve` expects. The probe speaks by signals to false ids."""
        if call.number == syscalls.KILL and call.integer(0) == FIRST_PASS:
            self._in_passes = True
            return 0
        if call.number == syscalls.KILL and call.integer(0) == MAY_GO_ON:
            self.reason = self._reason_to_stop()
            self._past_the_end = not self.reason
            return errno.EPERM if self.reason else 0
        try:
            effect = next(filter(None, self._effects_of(call)), "")
        except (FileNotFoundError, ProcessLookupError):  # a bad descriptor, or it has ended
            effect = ""
        except (OSError, ValueError, OverflowError, struct.error):
            effect = self._noted("make a system call that cannot be read")
        if effect and self._past_the_end:
            self.reason = self.reason or f"a further pass would {effect}"
            self.has_refused = True
            return errno.EPERM
        if effect and self._in_passes:
            self.reason = self.reason or f"its passes {effect}"
        return None

    def shared(self) -> str:
        """Return an effect of the finished run that another run could notice, or nothing."""
        made = sorted(self._made_in_set_up | self._made_in_passes)
        left = (path for path in made if not self._is_private(path) and os.path.lexists(path))
        return self._shared or next((f"create {path.name}" for path in left), "")

    def remove_unasked_files(self, overlays: Mapping[Path, Path]) -> None:
        """Remove the files that only passes beyond the loop's end have made."""
        for seen in self._made_unasked:
            above = (folder for folder in overlays if seen.is_relative_to(folder))
            path = next((overlays[folder] / seen.relative_to(folder) for folder in above), seen)
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()

    def _effects_of(self, call: Call) -> Iterator[str]:
        number = call.number
        if number in syscalls.OPENS:
            yield self._open(call)
        elif number in syscalls.CREATES:
            yield self._create(call, _resolved(call.path(syscalls.CREATES[number])))
        elif number in syscalls.REMOVES:
            yield self._remove(call, _resolved(call.path(syscalls.REMOVES[number])))
        elif number in syscalls.CHANGES:
            yield self._change(call, _followed(call.path(syscalls.CHANGES[number])), "change")
        elif number in syscalls.RENAMES:
            old, new = (_resolved(call.path(path)) for path in syscalls.RENAMES[number])
            yield self._change(call, old, "move") or self._change(call, new, "replace")
            yield self._create(call, new)
        elif number in syscalls.WRITES or number == syscalls.MMAP:
            yield self._write(call, call.descriptor(syscalls.WRITES.get(number, 4)))
        elif number == syscalls.CONNECT:
            peer = self._foreign_peer_at(call, *call.arguments[1:3])
            self._strangers[str(call.descriptor(0).readlink())] = peer
            yield peer and self._noted(f"connect to {peer}")
        elif number == syscalls.KILL:
            yield self._signal(call.integer(0), call.integer(1))
        else:
            yield self._noted(syscalls.UNREADABLE[number])

    def _open(self, call: Call) -> str:
        arguments, at = syscalls.OPENS[call.number]
        flags = os.O_CREAT | os.O_TRUNC if at is None else call.integer(at)
        path = _followed(call.path(arguments))
        mode = _mode(call.pid, path)
        if flags & os.O_TRUNC and flags & os.O_RDWR:
            self._truncated.add(path)
        if mode is None:
            return self._create(call, path) if flags & os.O_CREAT else ""
        if not stat.S_ISREG(mode) or flags & os.O_EXCL:
            return ""
        effect = self._change(call, path, "write to")
        # A database is opened like this also to be read, so only a write to it counts.
        return effect if flags & (os.O_WRONLY | os.O_TRUNC | os.O_APPEND) else ""

    def _create(self, call: Call, path: Path) -> str:
        is_ours = any(map(path.is_relative_to, self._scratch))
        if is_ours or _NO_FILE.match(str(path)) or self._is_of_the_passes(path):
            return ""
        if _mode(call.pid, path) is not None or _mode(call.pid, path.parent) is None:
            return ""  # the call fails by itself
        if not self._in_passes:
            self._made_in_set_up.add(path)
            return ""
        if not self._past_the_end:  # whether it lasts is known when the written passes end
            self._used_folders.add(path.parent)
        elif self._is_private(path) or path.parent in self._used_folders:
            self._made_unasked.add(path)
        else:
            return f"create {path.name}"
        self._made_in_passes.add(path)
        return ""

    def _remove(self, call: Call, path: Path) -> str:
        effect = "" if self._is_new(path) else self._change(call, path, "remove")
        if (mode := _mode(call.pid, path)) and not stat.S_ISDIR(mode):  # rmdir may well fail
            for made in (self._made_in_set_up, self._made_in_passes, self._made_unasked):
                made.discard(path)
        return effect

    def _change(self, call: Call, path: Path, verb: str) -> str:
        if not self._is_lasting(path) or _mode(call.pid, path) is None:
            return ""
        return self._noted(f"{verb} {path.name}", path)

    def _write(self, call: Call, descriptor: Path) -> str:
        target = str(descriptor.readlink())
        if target.startswith("socket:"):
            peer = self._strangers.get(target) or self._addressee(call)
            return peer and self._noted(f"send to {peer}")
        if not target.startswith("/") or not (status := descriptor.stat()).st_nlink:
            return ""  # a pipe, or a file that has no name
        if call.number == syscalls.MMAP and not stat.S_ISREG(status.st_mode):
            return ""  # the memory of a device, such as a GPU
        return self._change(call, Path(target), "write to")

    def _addressee(self, call: Call) -> str:
        if call.number == syscalls.SENDTO:
            return self._foreign_peer_at(call, *call.arguments[4:6])
        if call.number in (syscalls.SENDMSG, syscalls.SENDMMSG):
            return self._foreign_peer_at(
                call, *struct.unpack("QI", call.memory(call.arguments[1], 12))
            )
        return ""

    def _foreign_peer_at(self, call: Call, address: int, size: int) -> str:
        raw = call.memory(address, min(size % 2**32, _MOST_ADDRESS_BYTES)) if address else b""
        return self._peers.foreign_peer_at(raw, call.pid)

    def _signal(self, pid: int, number: int) -> str:
        exists = pid == -1 or Path(f"/proc/{abs(pid)}").exists()
        if number and exists and abs(pid) not in descendants(self._root_pid):
            return self._noted("signal another program")
        return ""

    def _reason_to_stop(self) -> str:
        if self.reason:
            return self.reason
        pids = descendants(self._root_pid)
        for path in sorted(self._made_in_passes):
            if not self._is_private(path) and _mode(pids[0], path) is not None:
                return f"its passes leave files behind, such as {path.name}"
        # What they wrote may still lie in a buffer, and a store into a mapping is no system call.
        held = (path for pid in pids for path in _held_for_writing(pid, self._truncated))
        return next(
            (f"it has {p.name} open for writing" for p in filter(self._is_lasting, held)), ""
        )

    def _noted(self, effect: str, path: Path | None = None) -> str:
        """A new file is noticed by another run only if it is still there at the end."""
        if not (self._shared or (path and (self._is_private(path) or self._is_new(path)))):
            self._shared = effect
        return effect

    def _is_private(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._private))

    def _is_new(self, path: Path) -> bool:
        is_of_set_up = not self._made_in_set_up.isdisjoint((path, *path.parents))
        return is_of_set_up or self._is_of_the_passes(path)

    def _is_lasting(self, path: Path) -> bool:
        is_own = self._is_private(path) or self._is_of_the_passes(path)
        return not (is_own or _NO_FILE.match(str(path)))

    def _is_of_the_passes(self, path: Path) -> bool:
        return not self._made_in_passes.isdisjoint((path, *path.parents))


def _resolved(path: Path) -> Path:
    """With the links above it followed."""
    return _followed(path.parent) / path.name if not _NO_FILE.match(str(path)) else path


def _followed(path: Path) -> Path:
    return path if _NO_FILE.match(str(path)) else Path(os.path.realpath(path))


def _mode(pid: int, path: Path) -> int | None:
    """As that process sees it, which may be through an overlay. None if there is no such file."""
    with suppress(OSError):
        return os.lstat(f"/proc/{pid}/root{path}").st_mode
    return None


def _held_for_writing(pid: int, truncated: Collection[Path]) -> Iterator[Path]:
    for file in open_files(pid):
        with suppress(OSError):
            status = file.link.stat()
            is_a_file = stat.S_ISREG(status.st_mode) and status.st_nlink
            is_output = file.flags & (os.O_WRONLY | os.O_APPEND) or Path(file.target) in truncated
            if is_a_file and is_output:
                yield Path(file.target)
    with suppress(OSError):
        for name in _SHARED_MAPPING.findall(Path(f"/proc/{pid}/maps").read_bytes()):
            if stat.S_ISREG(_mode(pid, path := Path(os.fsdecode(name))) or 0):
                yield path
