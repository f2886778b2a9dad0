"""Fork a copy of the process in which steps can be tried, and which can change nothing outside.

The copy gets descriptors of its own, cannot write to shared mappings, and is ended by the kernel at
any system call that is not known to be harmless. Of the program's other threads, it has only
the workers of thread pools.
"""

import atexit
import builtins
import ctypes
import errno
import fcntl
import io
import json
import os
import resource
import select
import signal
import stat
import struct
import threading
import time
import warnings
from contextlib import suppress
from typing import Any, Callable, List, NoReturn

from ..allocators import libc

# The numbers are those of x86-64.
_HARMLESS = (
    *(0, 1, 3, 8, 16, 17, 18, 19, 20, 32, 33, 72, 74, 75, 292, 436),  # on its own descriptors
    *(4, 5, 6, 21, 79, 80, 89, 137, 138, 217, 262, 267, 269, 332, 439),  # looking at files
    *(9, 10, 11, 12, 25, 27, 28),  # memory
    *(13, 14, 15, 37, 38, 60, 131, 231),  # its own signals, and its end
    *(24, 35, 96, 100, 202, 228, 229, 230, 273, 334),  # time, and threads
    *(7, 22, 23, 53, 213, 232, 233, 270, 271, 281, 290, 291, 293),  # pipes and event loops
    *(45, 47, 48, 51, 52, 54, 55),  # a socket pair
    *(39, 63, 97, 98, 99, 102, 104, 107, 108, 110, 186, 204, 309, 318),  # facts
)
_OPEN, _SENDTO, _CLONE, _OPENAT, _CLONE3, _CLONE_THREAD = 2, 44, 56, 257, 435, 0x10000
_LOAD, _EQUALS, _HAS_BITS, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _KILL, _ERRNO = 0x7FFF0000, 0x80000000, 0x50000
_X86_64, _SET_SECCOMP, _SET_NO_NEW_PRIVS = 0xC000003E, 22, 38
_WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_NO_ARGUMENTS, _ONE_ARGUMENT = 4, 8
_KEPT_ALIVE: List[Any] = []


class Copy:
    """Made like a fork: afterwards there are two, and `is_inside` tells them apart."""

    def __init__(
        self, last_words: Callable[[], Any] = lambda: None, spare_bytes: int = 2**28
    ) -> None:
        """If a step ends the copy with an exception, it answers with its `last_words`."""
        self._reading, self._writing = os.pipe()
        original, workers = os.getpid(), _pool_workers()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # since 3.12, a fork with threads warns
            self._pid = os.fork()
        self.is_inside = not self._pid
        if not self.is_inside:
            os.close(self._writing)
            return
        try:
            _limit_memory(spare_bytes)
            _confine(self._writing)
            # Else the program, and the probe, would take the copy for a child of the program's.
            _replace(os.getpid, _NO_ARGUMENTS, lambda: original)
            _replace(time.sleep, _ONE_ARGUMENT, lambda: None)
            atexit.register(lambda: self.answer(last_words()))
            for worker in workers:
                worker.start()
        except BaseException:
            os._exit(1)

    def answer(self, value: Any) -> NoReturn:
        """End the copy, and hand the value to the original."""
        with suppress(BaseException):
            os.write(self._writing, json.dumps(value).encode())
        os._exit(0)

    def wait(self, within_s: float) -> Any:
        """Return the copy's answer, or None if it gives none in time."""
        waiting = select.poll()
        waiting.register(self._reading, select.POLLIN)
        text = os.read(self._reading, 2**16) if waiting.poll(within_s * 1000) else None
        os.close(self._reading)
        with suppress(OSError):  # the program may collect all children itself
            if text is None:
                os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        return json.loads(text) if text else None


def _pool_workers() -> List[threading.Thread]:
    """Make a twin of each worker of a ThreadPoolExecutor, which has no state between jobs."""
    works = [(vars(one).get("_target"), vars(one).get("_args")) for one in threading.enumerate()]
    return [
        threading.Thread(target=target, args=arguments or (), daemon=True)
        for target, arguments in works
        if getattr(target, "__module__", None) == "concurrent.futures.thread"
    ]


def _limit_memory(spare_bytes: int) -> None:
    """Let a copy take only so much more, since it counts towards the run's memory limit."""
    with open("/proc/self/statm") as statm:
        most = int(statm.read().split()[5]) * resource.getpagesize() + spare_bytes
    with suppress(ValueError):  # the program has set a lower limit
        resource.setrlimit(resource.RLIMIT_DATA, (most, most))


def advance_clocks(seconds: int) -> None:
    """Set the clocks of the time module forward. This is for a copy only."""
    for name in ("time", "monotonic", "perf_counter"):
        clock = time.CLOCK_REALTIME if name == "time" else time.CLOCK_MONOTONIC

        def now(clock: int = clock) -> float:
            return time.clock_gettime(clock) + seconds

        _replace(getattr(time, name), _NO_ARGUMENTS, now)
        _replace(getattr(time, name + "_ns", None), _NO_ARGUMENTS, lambda f=now: int(f() * 1e9))  # type: ignore[misc]


def _replace(builtin: Any, flags: int, function: Callable[[], Any]) -> None:
    """Give a built-in function another body, so that every alias of it changes too."""
    if type(builtin) is not type(len):
        return
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_void_p)
    body = signature(lambda *_: function())
    definition = ctypes.c_void_p.from_address(id(builtin) + object.__basicsize__)
    name = ctypes.c_size_t.from_address(definition.value or 0).value
    replacement = (ctypes.c_size_t * 4)(
        name, ctypes.cast(body, ctypes.c_void_p).value or 0, flags, 0
    )
    definition.value = ctypes.addressof(replacement)
    _KEPT_ALIVE.append((body, replacement))


def _confine(answering: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {answering, null}:
        if os.path.lexists(f"/proc/self/fd/{descriptor}"):
            own = _stand_in(descriptor, null)
            os.dup2(own, descriptor)
            os.close(own)
    with open("/proc/self/maps") as maps:
        for addresses, mode, *_ in map(str.split, maps.readlines()):
            start, end = (int(address, 16) for address in addresses.split("-"))
            is_shared = mode[1] == "w" and mode[3] == "s"
            if is_shared and libc.mprotect(ctypes.c_void_p(start), ctypes.c_size_t(end - start), 1):
                raise OSError
    real_open = io.open

    def open_or_discard(file: Any, mode: str = "r", *arguments: Any, **options: Any) -> Any:
        is_written = not isinstance(file, int) and set(mode) & set("wax")
        return real_open(os.dup(null) if is_written else file, mode, *arguments, **options)

    builtins.open = io.open = open_or_discard
    _install(_filter())


def _stand_in(descriptor: int, null: int) -> int:
    """Open one that shares nothing with the original, not even a file's position."""
    link = f"/proc/self/fd/{descriptor}"
    if os.readlink(link) == "anon_inode:[eventpoll]":
        return int(libc.epoll_create1(0))
    is_read = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
    if is_read and stat.S_ISREG(os.fstat(descriptor).st_mode):
        with suppress(OSError):
            position, own = os.lseek(descriptor, 0, os.SEEK_CUR), os.open(link, os.O_RDONLY)
            os.lseek(own, position, os.SEEK_SET)
            return own
    return os.dup(null)


def _filter() -> bytes:
    """Assemble a seccomp filter; see seccomp(2)."""

    def by_bits(argument: int, bits: int, with_them: int, without: int) -> List[Any]:
        tests = [(_LOAD, 0, 0, 16 + 8 * argument), (_HAS_BITS, 0, 1, bits)]
        return [*tests, (_RETURN, 0, 0, with_them), (_RETURN, 0, 0, without)]

    rules = dict.fromkeys(_HARMLESS, [(_RETURN, 0, 0, _ALLOW)])  # noqa: RUF024
    rules[_OPEN], rules[_OPENAT] = (by_bits(at, _WRITING, _KILL, _ALLOW) for at in (1, 2))
    rules[_SENDTO] = by_bits(5, 2**32 - 1, _KILL, _ALLOW)  # with no address, to its own pair
    rules[_CLONE] = by_bits(0, _CLONE_THREAD, _ALLOW, _KILL)
    rules[_CLONE3] = [(_RETURN, 0, 0, _ERRNO | errno.ENOSYS)]  # glibc then calls clone
    program = [(_LOAD, 0, 0, 4), (_EQUALS, 1, 0, _X86_64), (_RETURN, 0, 0, _KILL), (_LOAD, 0, 0, 0)]
    for number, rule in rules.items():
        program += [(_EQUALS, 0, len(rule), number), *rule]
    return b"".join(struct.pack("HBBI", *one) for one in (*program, (_RETURN, 0, 0, _KILL)))


def _install(program: bytes) -> None:
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    zero = ctypes.c_ulong(0)
    if libc.prctl(_SET_NO_NEW_PRIVS, 1, zero, zero, zero) or libc.prctl(_SET_SECCOMP, 2, header):
        raise OSError
