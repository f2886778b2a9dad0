"""Set a program up with its overlays and its filter, and answer the filter while it runs."""

import os
import platform
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from leaklab.runner.isolation import syscalls
from leaklab.runner.isolation.effects import Effects
from leaklab.watchdog import Preparation

ENTER = Path(__file__).with_name("enter.py")
UNKNOWN_EFFECT = "change something that cannot be watched on this machine"
WatchedCalls = Literal["nothing", "paths", "writes"]
"""Paths show what runs may share. A loop that may be run past its end needs writes too."""


@dataclass(frozen=True)
class Isolation:
    overlays: tuple[tuple[Path, Path, Path], ...] = ()
    """See `enter.mount_overlays`."""
    private: tuple[Path, ...] = ()
    """The run's TMPDIR and its views of folders, in which a loop's passes may do anything."""
    scratch: tuple[Path, ...] = ()
    """leaklab's own folders, which are removed after the run."""
    watches: WatchedCalls = "nothing"


class Guard:
    def __init__(self, isolation: Isolation) -> None:
        self._isolation = isolation
        self._ours, self.theirs = socket.socketpair()
        self._watches = isolation.watches != "nothing"
        self.effects: Effects | None = None
        """None where nothing is watched."""

    @property
    def preparation(self) -> Preparation | None:
        isolation, instructions = self._isolation, b""
        if self._watches and platform.machine() == "x86_64":
            instructions = syscalls.seccomp_filter(with_writes=isolation.watches == "writes")
        plan = {
            "overlays": [[*map(str, paths)] for paths in isolation.overlays],
            "filter": instructions.hex(),
            "socket": self.theirs.fileno(),
            "unwatched": syscalls.PROBE_DESCRIPTOR,
        }
        is_needed = instructions or isolation.overlays
        return Preparation(ENTER, plan, self.theirs.fileno()) if is_needed else None

    @property
    def shared_effect(self) -> str:
        if self.effects:
            return self.effects.shared()
        return UNKNOWN_EFFECT if self._watches else ""

    @contextmanager
    def answering(self, watchdog_pid: int) -> Iterator[None]:
        """Answer the filter in a thread while the block runs."""
        self.theirs.close()
        with self._ours:
            listeners = socket.recv_fds(self._ours, 1, 1, socket.MSG_CMSG_CLOEXEC)[1]
        if not listeners:
            yield
            return
        folders = self._isolation
        effects = Effects(watchdog_pid, folders.scratch, folders.private)
        self.effects = effects
        stop, stopping = os.pipe()
        arguments = (listeners[0], stop, effects.answer)
        thread = threading.Thread(target=syscalls.serve, args=arguments, daemon=True)
        thread.start()
        try:
            yield
        finally:
            os.close(stopping)
            thread.join()
            for descriptor in (stop, *listeners):
                os.close(descriptor)
            effects.remove_unasked_files({seen: upper for seen, upper, _ in folders.overlays})
