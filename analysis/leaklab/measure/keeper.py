"""Stand between the supervisor and the measured program, so that nothing outlives a run.

    keeper.py LIFELINE_FD PROGRAM_FD COMMAND...

As a subreaper this process inherits every orphan, even one that has left its session. When the
program ends, or the lifeline closes because the supervisor is done or dead, it kills them all.
SIGUSR1 makes it ask the program to end.
On the lifeline it writes the program's process id, and at the end its return code.
"""

import ctypes
import os
import resource
import select
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36
POLL_S = 0.02
EXIT_CANNOT_START = 127

_libc = ctypes.CDLL(None)


def children_by_parent() -> dict[int, list[int]]:
    children: dict[int, list[int]] = {}
    for entry in os.scandir("/proc"):
        if entry.name.isdecimal():
            with suppress(OSError, IndexError):
                # The parent follows the state, after a name that may hold any character.
                fields = Path(entry.path, "stat").read_bytes().rpartition(b")")[2].split()
                children.setdefault(int(fields[1]), []).append(int(entry.name))
    return children


def _in_the_program() -> None:
    os.setpgid(0, 0)
    _libc.prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Should the machine run out of memory between two samples, the kernel kills this first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _wait(program: int, lifeline: int) -> None:
    """Reap orphans as init would. The program is left unreaped, so its id is not reused."""
    while not select.select([lifeline], [], [], POLL_S)[0]:
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            if ended.si_pid == program:
                return
            os.waitpid(ended.si_pid, 0)


def _kill_orphans() -> None:
    """Kill direct children only, whose ids are safe; their children then become ours."""
    while children := children_by_parent().get(os.getpid()):
        for child in children:
            os.kill(child, signal.SIGKILL)
        for child in children:
            os.waitpid(child, 0)


def main() -> None:
    lifeline, descriptor, command = int(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
    _libc.prctl(PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(1))
    try:
        program = subprocess.Popen(command, pass_fds=[descriptor], preexec_fn=_in_the_program)
    except OSError as error:
        print(f"{command[0]} cannot be started: {error.strerror}", file=sys.stderr)
        sys.exit(EXIT_CANNOT_START)
    try:
        signal.signal(signal.SIGUSR1, lambda *_: os.kill(program.pid, signal.SIGTERM))
        os.close(descriptor)
        os.write(lifeline, b"%d\n" % program.pid)
        _wait(program.pid, lifeline)
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        with suppress(ProcessLookupError):
            os.killpg(program.pid, signal.SIGKILL)
        program.kill()
        returncode = program.wait()
        _kill_orphans()
    with suppress(OSError):
        os.write(lifeline, b"%d\n" % returncode)


if __name__ == "__main__":
    main()
