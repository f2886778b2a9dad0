"""Write down each file that this process makes in a tmpfs, where a file is memory.

The supervisor counts these files and no others, so a name must be certain.
"""

import ctypes
import fcntl
import importlib
import os
import struct
import sys
from contextlib import suppress
from typing import Any, Tuple

from .allocators import libc

SHM = b"/dev/shm"
# Starts the note of a file that `shm_open` has made.
SHARED_MEMORY_OBJECT = b"shm_open:"
# From linux/fanotify.h. Since Linux 5.13 these need no privilege, unless a container forbids them.
FAN_CLOEXEC, FAN_NONBLOCK, FAN_REPORT_DFID_NAME = 0x1, 0x2, 0xC00
FAN_MARK_ADD, FAN_CREATE, FAN_ONDIR, AT_FDCWD = 0x1, 0x100, 0x40000000, -100
# An event's length and process, and the length of the folder's handle, which its name follows.
EVENT = struct.Struct("I16xi12xI4x")


class NewFiles:
    def __init__(self, notes: str, high_descriptor: int) -> None:
        self.notes, self.folder, self.events = notes, os.fsencode(os.getcwd()) + b"/", -1
        with open("/proc/self/mountinfo", "rb") as mounts:
            numbers = [line.split()[2].split(b":") for line in mounts if b" - tmpfs " in line]
        self.devices = {os.makedev(*map(int, number)) for number in numbers}
        self.buffer = ctypes.create_string_buffer(2**14)
        with suppress(AttributeError, OSError):
            self._watch_native_code(high_descriptor)
        with suppress(AttributeError, ImportError):  # before Python 3.8
            self._watch_python()

    def _watch_native_code(self, high_descriptor: int) -> None:
        events = libc.fanotify_init(FAN_CLOEXEC | FAN_NONBLOCK | FAN_REPORT_DFID_NAME, os.O_RDONLY)
        try:
            wanted = ctypes.c_uint64(FAN_CREATE | FAN_ONDIR)
            if not libc.fanotify_mark(events, FAN_MARK_ADD, wanted, AT_FDCWD, SHM):
                self.events = fcntl.fcntl(events, fcntl.F_DUPFD_CLOEXEC, high_descriptor)
        finally:
            os.close(events)

    def _watch_python(self) -> None:
        def on_event(event: str, arguments: Tuple[Any, ...]) -> None:
            if event == "os.mkdir" or (event == "open" and arguments[2] & os.O_CREAT):
                self._note_if_new(arguments[0])

        def shm_open(path: str, flags: int, mode: int = 0o777) -> Any:
            if flags & os.O_CREAT:
                name = os.fsencode(path).lstrip(b"/")
                self._note_if_new(os.path.join(SHM, name), SHARED_MEMORY_OBJECT)
            return real_shm_open(path, flags, mode)

        sys.addaudithook(on_event)
        module: Any = importlib.import_module("_posixshmem")
        real_shm_open, module.shm_open = module.shm_open, shm_open

    def _note_if_new(self, path: Any, kind: bytes = b"") -> None:
        with suppress(OSError, TypeError, ValueError):
            path = os.fsencode(path)
            in_memory = (
                os.path.isabs(path) and os.stat(os.path.dirname(path)).st_dev in self.devices
            )
            if in_memory and not os.path.lexists(path):
                self._note(os.path.normpath(path), kind)

    def note_native(self) -> None:
        """Write down the files that the kernel says this process has made."""
        while self.events >= 0:
            size, start = libc.read(self.events, self.buffer, ctypes.c_size_t(len(self.buffer))), 0
            if size <= 0:
                return
            events = self.buffer.raw + bytes(EVENT.size)  # the last event may be shorter
            while start < size:
                length, pid, handle_bytes = EVENT.unpack_from(events, start)
                padded = events[start + EVENT.size + handle_bytes : start + length]
                name = padded.partition(b"\0")[0]
                if name and pid == os.getpid():
                    self._note(os.path.join(SHM, name))
                start += length or size

    def _note(self, path: bytes, kind: bytes = b"") -> None:
        """What lies in the working folder is the user's output."""
        if not path.startswith(self.folder) or self.folder == b"//":
            with suppress(OSError):
                notes = os.open(self.notes, os.O_WRONLY | os.O_APPEND)
                os.write(notes, kind + path + b"\0")
                os.close(notes)
