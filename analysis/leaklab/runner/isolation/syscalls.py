"""Intercept each system call by which a process tree could change something outside itself.

A seccomp filter holds such a call until its listener has answered; see seccomp_unotify(2). It
covers native code and child processes, and needs no privilege. It is a guard against accidents:
a program that wants to can change a call's arguments after they were read.
"""

import fcntl
import mmap
import os
import select
import struct
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

AT_FDCWD, MOST_PATH_BYTES = -100, 4096
PROBE_DESCRIPTOR = 1000
UNWATCHED_DESCRIPTORS = (1, 2, PROBE_DESCRIPTOR)
WRITING_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

# The numbers are those of x86-64. A path is the argument of its folder, if any, and its own.
PathArguments = tuple[int | None, int]
OPENS: dict[int, tuple[PathArguments, int | None]] = {
    2: ((None, 0), 1),  # open, and the argument of its flags
    85: ((None, 0), None),  # creat
    257: ((0, 1), 2),  # openat
    437: ((0, 1), None),  # openat2
}
# mkdir, mknod, link and symlink, and their variants.
CREATES: dict[int, PathArguments] = {
    **{83: (None, 0), 133: (None, 0), 86: (None, 1), 88: (None, 1)},
    **{258: (0, 1), 259: (0, 1), 265: (2, 3), 266: (1, 2)},
}
# rmdir, unlink and unlinkat.
REMOVES: dict[int, PathArguments] = {84: (None, 0), 87: (None, 0), 263: (0, 1)}
# truncate, and the calls that set a mode, an owner, a time or an extended attribute.
CHANGES: dict[int, PathArguments] = {
    **dict.fromkeys((76, 90, 92, 94, 132, 188, 189, 197, 198, 235), (None, 0)),
    **dict.fromkeys((260, 261, 268, 280, 452), (0, 1)),
}
RENAMES: dict[int, tuple[PathArguments, PathArguments]] = {
    82: ((None, 0), (None, 1)),
    **dict.fromkeys((264, 316), ((0, 1), (2, 3))),
}
MMAP, CONNECT, SENDTO, SENDMSG, KILL, SENDMMSG = 9, 42, 44, 46, 62, 307
# The calls that write or send, with the argument of their descriptor.
WRITES = {
    **dict.fromkeys((1, 18, 20, 40, SENDTO, SENDMSG, 77, 91, 93, 285, 296, SENDMMSG, 328), 0),
    **{275: 2, 326: 2},
}
UNREADABLE = {69: "send to a message queue", 242: "send to a message queue", 425: "use io_uring"}

_LOAD, _EQUALS, _HAS_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _ASK = (_RETURN, 0, 0, 0x7FFF0000), (_RETURN, 0, 0, 0x7FC00000)
_NUMBER, _ARCHITECTURE, _ARGUMENTS, _X86_64 = 0, 4, 16, 0xC000003E
_RECEIVE, _SEND, _CONTINUE = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")
_Instruction = tuple[int, int, int, int]


@dataclass(frozen=True)
class Call:
    """A system call that has not been made yet. Reading from its process may raise OSError."""

    pid: int
    number: int
    arguments: tuple[int, ...]

    def integer(self, argument: int) -> int:
        """Return an argument as a signed 32-bit number."""
        return (self.arguments[argument] + 2**31) % 2**32 - 2**31

    def memory(self, address: int, size: int) -> bytes:
        """Read bytes from the calling process."""
        descriptor = os.open(f"/proc/{self.pid}/mem", os.O_RDONLY)
        try:
            return os.pread(descriptor, size, address)
        finally:
            os.close(descriptor)

    def descriptor(self, argument: int) -> Path:
        """Return the link in /proc of the descriptor in an argument."""
        return Path(f"/proc/{self.pid}/fd/{self.integer(argument)}")

    def path(self, arguments: PathArguments) -> Path:
        """Return the absolute path that the arguments name, with its links unresolved."""
        folder, address = arguments[0], self.arguments[arguments[1]]
        name = self.memory(address, MOST_PATH_BYTES).partition(b"\0")[0] if address else b""
        if name.startswith(b"/"):
            return Path(os.fsdecode(name))
        start = Path(f"/proc/{self.pid}/cwd")
        if folder is not None and self.integer(folder) != AT_FDCWD:
            start = self.descriptor(folder)
        return start.readlink() / os.fsdecode(name)


def seccomp_filter(*, with_writes: bool) -> bytes:
    """Assemble the filter. Without writes it asks only about paths and connections."""
    instructions = [(_LOAD, 0, 0, _ARCHITECTURE), (_EQUALS, 1, 0, _X86_64), _ALLOW]
    instructions.append((_LOAD, 0, 0, _NUMBER))
    for number, rule in _rules(with_writes):
        instructions += [(_EQUALS, 0, len(rule), number), *rule]
    return b"".join(struct.pack("HBBI", *one) for one in (*instructions, _ALLOW))


def _rules(with_writes: bool) -> Iterator[tuple[int, list[_Instruction]]]:
    def load(argument: int) -> _Instruction:
        return _LOAD, 0, 0, _ARGUMENTS + 8 * argument

    def allow_without(argument: int, bits: int) -> list[_Instruction]:
        return [load(argument), (_HAS_BITS, 1, 0, bits), _ALLOW]

    def allow_if(argument: int, values: tuple[int, ...]) -> list[_Instruction]:
        return [load(argument), *(i for value in values for i in ((_EQUALS, 0, 1, value), _ALLOW))]

    for number, (_, flags) in OPENS.items():
        yield number, [*([] if flags is None else allow_without(flags, WRITING_FLAGS)), _ASK]
    for number in (*CREATES, *REMOVES, *CHANGES, *RENAMES, *UNREADABLE, CONNECT, KILL):
        yield number, [_ASK]
    if with_writes:
        for number, descriptor in WRITES.items():
            yield number, [*allow_if(descriptor, UNWATCHED_DESCRIPTORS), _ASK]
        shared = [*allow_without(2, mmap.PROT_WRITE), *allow_without(3, mmap.MAP_SHARED)]
        yield MMAP, [*shared, *allow_if(4, (2**32 - 1,)), _ASK]


def serve(listener: int, stop: int, answer: Callable[[Call], int | None]) -> None:
    """Answer until the tree is gone, or `stop` can be read.

    An answer of None lets the call go ahead. Any other is the errno that it returns unmade.
    """
    waiting = select.poll()
    for descriptor in (listener, stop):
        waiting.register(descriptor, select.POLLIN)
    while waiting.poll() == [(listener, select.POLLIN)]:
        received = bytearray(_NOTIFICATION.size)
        with suppress(FileNotFoundError, InterruptedError):  # a signal has cut the call short
            fcntl.ioctl(listener, _RECEIVE, received)
            key, pid, _, number, _, _, *arguments = _NOTIFICATION.unpack(received)
            error = answer(Call(pid, number, tuple(arguments)))
            flags = _CONTINUE if error is None else 0
            fcntl.ioctl(listener, _SEND, _RESPONSE.pack(key, 0, -(error or 0), flags))
