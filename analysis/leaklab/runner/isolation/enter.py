"""Mount the overlays and install the filter in a program's process, between fork and exec.

It is loaded as a file, so it imports nothing of leaklab's. Run by itself, it tries the overlays
that its argument describes.
"""

import ctypes
import json
import os
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_REC, MS_SLAVE = 0x4000, 0x80000
PR_SET_NO_NEW_PRIVS = 38
SYS_SECCOMP, SECCOMP_SET_MODE_FILTER = 317, 1
# TSYNC_ESRCH does nothing here. It makes kernels before 5.7 refuse, as some cannot resume a call.
SPEC_ALLOW, NEW_LISTENER, TSYNC_ESRCH, WAIT_KILLABLE_RECV = 4, 8, 16, 32
INSTRUCTION_BYTES = 8

_libc = ctypes.CDLL(None, use_errno=True)


class _FilterProgram(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def enter(plan: Any) -> None:
    """Do what the guard's plan asks for."""
    if plan["overlays"]:
        mount_overlays(plan["overlays"])
    if plan["filter"]:
        _install_filter(bytes.fromhex(plan["filter"]), plan["socket"], plan["unwatched"])


def mount_overlays(overlays: list[list[str]]) -> None:
    """Cover each folder, for this process and its children, with a layer that takes all writes.

    Each overlay is the folder, the folder for the writes, and an empty one for the kernel.
    """
    folder, user, group = Path.cwd(), os.getuid(), os.getgid()
    if _libc.unshare(CLONE_NEWNS):
        _checked(_libc.unshare(CLONE_NEWUSER | CLONE_NEWNS))
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    _checked(_libc.mount(None, b"/", None, ctypes.c_ulong(MS_REC | MS_SLAVE), None))
    for paths in overlays:
        # By descriptor, since a comma or a colon in a name would end an option.
        lower, upper, work = (f"/proc/self/fd/{os.open(path, os.O_PATH)}" for path in paths)
        layers = f"lowerdir={lower},upperdir={upper},workdir={work}"
        mount = (b"overlay", os.fsencode(paths[0]), b"overlay", ctypes.c_ulong(0))
        # The first lets a program rename the folders that were there, and needs root.
        if _libc.mount(*mount, f"{layers},redirect_dir=on,metacopy=off,index=off".encode()):
            _checked(_libc.mount(*mount, f"{layers},userxattr".encode()))
    os.chdir(folder)


def _install_filter(instructions: bytes, to_supervisor: int, unwatched: int) -> None:
    """Send the supervisor the filter's listener, or a bare byte where the kernel gives none."""
    listeners = []
    with suppress(OSError):
        # A message on any other descriptor would wait for the listener that it carries.
        to_supervisor = os.dup2(to_supervisor, unwatched, inheritable=False)
        _libc.prctl(PR_SET_NO_NEW_PRIVS, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        program = _FilterProgram(len(instructions) // INSTRUCTION_BYTES, instructions)
        flags = SPEC_ALLOW | NEW_LISTENER | TSYNC_ESRCH
        for wanted in (flags | WAIT_KILLABLE_RECV, flags):
            arguments = map(ctypes.c_long, (SYS_SECCOMP, SECCOMP_SET_MODE_FILTER, wanted))
            if (listener := _libc.syscall(*arguments, ctypes.byref(program))) >= 0:
                listeners.append(listener)
                break
    with socket.socket(fileno=to_supervisor) as channel:
        socket.send_fds(channel, [b"."], listeners)


def _checked(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


if __name__ == "__main__":
    mount_overlays(json.loads(sys.argv[1]))
