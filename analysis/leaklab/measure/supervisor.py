"""Start one program, answer its samples, and hold its whole tree to the limits."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.cases.model import Limits
from leaklab.measure.recorder import Recorder
from leaklab.measure.result import Output, Sample, Status
from leaklab.measure.tree import ProcessTree
from leaklab.units import amount

KEEPER = Path(__file__).with_name("keeper.py")
# Glances come this often, or less often where they would cost over a tenth of a core.
GLANCE_MIN_S, GLANCE_MAX_S = 0.04, 0.25
# After its last step a program may exit by itself, which shows a crash in its teardown.
EXIT_GRACE_S = 5
LOG_TAIL_BYTES = 8192

Ending = tuple[Status, str]
Progress = Callable[[int, float], None]
"""Told the steps done and the seconds gone, many times a second."""


@dataclass(frozen=True)
class Program:
    command: Sequence[str]
    folder: Path
    variables: Mapping[str, str]
    limits: Limits
    steps: int | None
    """None for a program that sends no samples and ends by itself."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    log_tail: str = ""
    steps: int = 0
    samples: Sequence[Sample] = ()
    outputs: dict[int, Output] = field(default_factory=dict)


def supervise(program: Program, progress: Progress = lambda *_: None) -> Outcome:
    channel, their_channel = socket.socketpair()
    lifeline, their_lifeline = socket.socketpair()
    descriptors = (their_lifeline.fileno(), their_channel.fileno())
    with their_channel, their_lifeline:
        keeper = subprocess.Popen(
            [sys.executable, "-E", "-P", KEEPER, *map(str, descriptors), *program.command],
            cwd=program.folder,
            env={**program.variables, "LEAKLAB_FD": str(their_channel.fileno())},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=descriptors,
            # Out of reach of the signals that end us, so that it is there to clean up.
            start_new_session=True,
        )
    with keeper, channel, lifeline:
        return _Watch(program, keeper, channel, lifeline).run(progress)


class _Watch:
    def __init__(
        self,
        program: Program,
        keeper: "subprocess.Popen[bytes]",
        channel: socket.socket,
        lifeline: socket.socket,
    ) -> None:
        assert keeper.stdout is not None
        self._program, self._keeper = program, keeper
        self._channel, self._lifeline = channel, lifeline
        self._log = keeper.stdout.fileno()
        self._open = [self._log, channel.fileno(), lifeline.fileno()]
        self._log_tail = self._unread = b""
        self._stopped_s: float | None = None
        self._step = 0
        self._main_pid = self._read_number()
        self._tree = ProcessTree(keeper.pid, self._main_pid or 0)
        self._recorder = Recorder(self._tree)

    def run(self, progress: Progress) -> Outcome:
        ending = self._follow(progress) if self._main_pid else ("raised", "could not be started")
        self._lifeline.shutdown(socket.SHUT_WR)
        returncode = self._read_number()
        self._keeper.wait()
        while self._log in self._open and select.select([self._log], [], [], 0)[0]:
            self._read_log()
        status, reason = ending or self._ending_of(returncode)
        recorder = self._recorder
        recorder.close_window()
        log_tail = self._log_tail
        if len(log_tail) == LOG_TAIL_BYTES:
            # A line that lost its start could end a path or a token, unrecognised.
            log_tail = log_tail.partition(b"\n")[2] or log_tail.partition(b" ")[2]
        return Outcome(
            status,
            reason + self._where() if reason else "",
            log_tail.decode(errors="replace"),
            recorder.steps_done,
            recorder.samples,
            recorder.outputs,
        )

    def _follow(self, progress: Progress) -> Ending | None:
        """Return when the program must be ended, or with None when it has ended itself."""
        next_glance = 0.0
        while True:
            readable = select.select(self._open, [], [], max(0, next_glance - time.monotonic()))[0]
            if self._log in readable:
                self._read_log()
            if self._channel.fileno() in readable and (ending := self._answer()):
                return ending
            if self._lifeline.fileno() in readable:
                return None
            if (now := time.monotonic()) < next_glance:
                continue
            elapsed_s = self._recorder.elapsed_s
            if self._stopped_s is not None and elapsed_s > self._stopped_s + EXIT_GRACE_S:
                return "finished", ""
            counters = self._tree.glance()
            if self._stopped_s is None:  # teardown is held to the limits, but is no part of a curve
                self._recorder.note(counters)
            if ending := self._past_limit(counters):
                return ending
            cost_s = time.monotonic() - now
            next_glance = now + cost_s + min(max(10 * cost_s, GLANCE_MIN_S), GLANCE_MAX_S)
            progress(self._recorder.steps_done, elapsed_s)

    def _answer(self) -> Ending | None:
        received = b""
        with suppress(ConnectionError):
            received = self._channel.recv(2**16)
        if not received:
            self._open.remove(self._channel.fileno())
        *lines, self._unread = (self._unread + received).split(b"\n")
        for line in lines:
            try:
                sample = self._recorder.receive(line)
            except (ValueError, KeyError, TypeError):
                return "raised", "wrote something other than a sample to leaklab's descriptor"
            if sample is None:
                continue
            if ending := self._past_limit(sample.counters):
                return ending
            self._step = self._recorder.current_step
            if self._recorder.steps_done == self._program.steps:
                self._stopped_s = sample.time_s
            with suppress(ConnectionError):
                self._channel.sendall(b"go\n" if self._stopped_s is None else b"stop\n")
        return None

    def _past_limit(self, counters: Mapping[str, int]) -> Ending | None:
        limits = self._program.limits
        if counters.get("tree_memory_bytes", 0) > limits.memory:
            return "memory-limit", f"passed its memory limit of {amount(limits.memory)}"
        if counters.get("children", 0) >= limits.processes:
            return "process-limit", f"passed its limit of {limits.processes} processes"
        if self._stopped_s is None and self._recorder.elapsed_s > limits.time:
            return "timeout", f"passed its time limit of {limits.time:g} s"
        return None

    def _ending_of(self, returncode: int | None) -> Ending:
        if returncode is None:
            return "killed", "was ended from outside"
        if -returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP):
            return "killed", f"was ended from outside, by signal {-returncode}"
        if returncode < 0:
            return "crashed", f"was ended by signal {-returncode} ({signal.strsignal(-returncode)})"
        if returncode == 0 and (self._stopped_s is not None or self._program.steps is None):
            return "finished", ""
        return "raised", f"exited with status {returncode}"

    def _where(self) -> str:
        if self._program.steps is None:
            return ""
        if self._stopped_s is not None:
            return " after its last step"
        return f" in step {self._step}" if self._step else " during set-up"

    def _read_log(self) -> None:
        chunk = os.read(self._log, 2**20)
        if not chunk:
            self._open.remove(self._log)
        self._log_tail = (self._log_tail + chunk)[-LOG_TAIL_BYTES:]

    def _read_number(self) -> int | None:
        digits = b""
        while (byte := self._lifeline.recv(1)) not in (b"\n", b""):
            digits += byte
        return int(digits) if digits else None
