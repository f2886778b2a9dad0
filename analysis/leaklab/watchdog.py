"""Stand between leaklab and a program that it starts, so that nothing outlives leaklab.

    watchdog.py CONTROL_FD [PROGRAM_FD] [CGROUP] [PREPARATION] COMMAND...

An empty word stands for what is left out. As a subreaper this process inherits every orphan, even
one that has left its session. When the program ends, or the control socket closes because
leaklab is done or dead, it kills them all. SIGUSR1 makes it ask the program to end.
On the socket it writes the program's process id, and at the end its return code and the
highest RSS, in bytes, of any process that has ended.
"""

import ctypes
import json
import os
import resource
import runpy
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.02
EXIT_CANNOT_START = 127

_libc = ctypes.CDLL(None)


class Preparation(NamedTuple):
    """`enter(plan)` of that Python file is called in the program's process, before it starts."""

    file: Path
    plan: object
    descriptor: int
    """It is open there, and the program does not inherit it."""


def start(
    command: Sequence[str | Path],
    descriptor: int | None = None,
    cgroup: str = "",
    preparation: Preparation | None = None,
    **options: Any,
) -> tuple["subprocess.Popen[bytes]", socket.socket]:
    """Start a command under a watchdog, and return the watchdog and its control socket."""
    control, theirs = socket.socketpair()
    with theirs:
        prepared = json.dumps(preparation, default=str) if preparation else ""
        argv = (str(theirs.fileno()), str(descriptor or ""), cgroup, prepared)
        passed = (theirs.fileno(), descriptor, preparation.descriptor if preparation else None)
        watchdog = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__, *argv, *command],
            pass_fds=[*filter(None, passed)],
            # Out of reach of the signals that end us, so that it is there to clean up.
            start_new_session=True,
            **options,
        )
    return watchdog, control


def read_number(control: socket.socket) -> int | None:
    """Read the watchdog's next number, or None if it has ended."""
    digits = b""
    while (byte := control.recv(1)) not in (b"\n", b""):
        digits += byte
    return int(digits) if digits else None


def exit_with_parent(number: int) -> None:
    """Have the kernel send this process that signal when its parent ends."""
    _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(number))


def stat_fields(pid: int | str) -> list[bytes]:
    """Return the fields of /proc/PID/stat that follow the name, which may hold anything."""
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()


def descendants(ancestor: int) -> list[int]:
    """List a process's descendants, parents before their children."""
    children: dict[int, list[int]] = {}
    for entry in os.scandir("/proc"):
        if entry.name.isdecimal():
            with suppress(OSError, IndexError):
                children.setdefault(int(stat_fields(entry.name)[1]), []).append(int(entry.name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def _in_the_program(cgroup: str, prepare: Callable[[], None]) -> None:
    os.setpgid(0, 0)
    exit_with_parent(signal.SIGKILL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Should the machine run out of memory between two samples, the kernel kills this first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    if cgroup:
        with suppress(OSError):
            Path(cgroup, "cgroup.procs").write_text("0")
    prepare()


def _signal_all(number: int) -> None:
    """Ids are given out in rotation, so none is reused in the moment since it was listed."""
    for pid in descendants(os.getpid()):
        with suppress(OSError):
            os.kill(pid, number)


def _is_suspended(pid: int) -> bool:
    with suppress(OSError, IndexError):
        return stat_fields(pid)[0] == b"T"
    return False


def _wait(program: int, control: int) -> None:
    """Reap orphans as init would. The program is left unreaped, so its id is not reused."""
    parent, paused = os.getppid(), False
    while not select.select([control], [], [], POLL_S)[0]:
        # After Ctrl-Z nobody holds the program to its limits.
        if (suspended := _is_suspended(parent)) or paused:
            _signal_all(signal.SIGSTOP if suspended else signal.SIGCONT)
            paused = suspended
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == program:
                return
            os.waitpid(ended.si_pid, 0)


def _kill_all(program: "subprocess.Popen[bytes]") -> int:
    """All get the signal before any is waited for: freeing a large process takes its time."""
    with suppress(ProcessLookupError):
        os.killpg(program.pid, signal.SIGKILL)
    _signal_all(signal.SIGKILL)
    returncode = program.wait()
    with suppress(ChildProcessError):
        while True:
            if not os.waitpid(-1, os.WNOHANG)[0]:
                _signal_all(signal.SIGKILL)
                os.wait()
    return returncode


def main() -> None:
    """Start the program, wait for it or for leaklab to end, and kill all that is left."""
    control, cgroup, command = int(sys.argv[1]), sys.argv[3], sys.argv[5:]
    descriptors = [int(word) for word in sys.argv[2].split()]
    preparation = Preparation(*json.loads(sys.argv[4])) if sys.argv[4] else None

    def prepare() -> None:
        if preparation:
            runpy.run_path(str(preparation.file))["enter"](preparation.plan)

    _libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    endings = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
    for number in endings:
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        program = subprocess.Popen(
            command, pass_fds=descriptors, preexec_fn=lambda: _in_the_program(cgroup, prepare)
        )
    except OSError as error:
        print(f"{command[0]} cannot be started: {error.strerror}", file=sys.stderr)
        sys.exit(EXIT_CANNOT_START)
    try:
        signal.signal(signal.SIGUSR1, lambda *_: os.kill(program.pid, signal.SIGTERM))
        for descriptor in (*descriptors, *([preparation.descriptor] if preparation else [])):
            os.close(descriptor)
        os.write(control, b"%d\n" % program.pid)
        _wait(program.pid, control)
    finally:
        for number in (signal.SIGUSR1, *endings):
            signal.signal(number, signal.SIG_IGN)
        returncode = _kill_all(program)
    with suppress(OSError):
        peak_bytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024
        os.write(control, b"%d\n%d\n" % (returncode, peak_bytes))


if __name__ == "__main__":
    main()
