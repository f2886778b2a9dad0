"""Start one program, let its driver sample it, and hold its whole tree to the limits."""

import dataclasses
import fcntl
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaklab.measure.counters.gpu_memory import GpuWatch
from leaklab.measure.counters.proc import ProcessTree
from leaklab.measure.counters.shared import SharedLeftovers, SharedMemory, shared_memory
from leaklab.measure.isolation.guard import Guard
from leaklab.measure.process import cgroup
from leaklab.measure.process.drivers import MAX_LINE_BYTES, Driver, ProtocolDriver, UnchangedDriver
from leaklab.measure.process.failures import MachineFaults
from leaklab.measure.process.limits import Ending, exceeded_limit, exceeded_memory_limit
from leaklab.measure.process.load import Client, LoadDriver, TracedLoadDriver
from leaklab.measure.process.program import Program
from leaklab.measure.process.recorder import Recorder
from leaklab.measure.process.stepping import StepDriver
from leaklab.measure.stalls import Stalls
from leaklab.results.inspection import Census, FillingCache, Loop, NearLimit
from leaklab.results.runs import Status
from leaklab.results.samples import Progress, Sample, Stall
from leaklab.watchdog import read_number, start

# Polls come this often, or less often where they would cost over a tenth of a core.
POLL_MIN_S, POLL_MAX_S = 0.04, 0.25
# Near the memory limit they come sooner than a program that allocates this fast could pass it.
FASTEST_BYTES_PER_S, POLL_NEAR_LIMIT_S = 8 * 2**30, 0.002
# After a fixed number of steps a program may exit by itself, which shows a crash in its teardown.
EXIT_GRACE_S = 5
LOG_TAIL_BYTES = 8192


@dataclass(frozen=True)
class Outcome:
    status: Status
    reason: str = ""
    log_tail: str = ""
    steps: int = 0
    samples: Sequence[Sample] = ()
    outputs: dict[int, dict[str, Any]] = field(default_factory=dict)
    caches: tuple[FillingCache, ...] = ()
    census: Census | None = None
    loop: Loop | None = None
    near_limit: NearLimit | None = None
    left: SharedLeftovers = field(default_factory=SharedLeftovers)
    shared_effect: str = ""


def supervise(program: Program, progress: Progress = lambda *_: None) -> Outcome:
    if program.reproduction.is_served and (objection := Client(program).objection()):
        return Outcome("refused", objection)
    gpu = GpuWatch(program.gpus, is_shared=program.shares_gpu) if program.gpus else None
    guard = Guard(program.isolation)
    channel, their_channel = socket.socketpair()
    log, their_log = _log_pipe(program)
    limits, faults = program.limits, MachineFaults(program.variables, has_a_gpu=bool(gpu))
    with (
        open(log, "rb", 0),  # noqa: PTH123 - a descriptor
        channel,
        cgroup.group_for(limits.memory, limits.processes) as group,
        shared_memory() as shared,
    ):
        with open(their_log, "wb", 0), their_channel:  # noqa: PTH123
            watchdog, control = start(
                program.command,
                their_channel.fileno(),
                str(group or ""),
                guard.preparation,
                cwd=program.folder,
                env={
                    **program.variables,
                    **(program.probe_variables if program.pace else {}),
                    "LEAKLAB_FD": str(their_channel.fileno()),
                    "LEAKLAB_NEW_FILES": str(shared.notes),
                },
                stdin=subprocess.DEVNULL,
                stdout=their_log,
                stderr=their_log,
            )
        with guard.answering(watchdog.pid), watchdog, control:
            watch = _Watch(program, watchdog, log, channel, control, gpu, shared, guard)
            with closing(watch.driver):
                outcome = watch.run(progress, group, faults)
        left = shared.leftovers()
    if watch.driver.distorted:
        outcome = supervise(dataclasses.replace(program, may_freeze=False), progress)
    effect = guard.shared_effect or outcome.shared_effect
    return dataclasses.replace(outcome, left=left + outcome.left, shared_effect=effect)


def _driver_for(
    program: Program, recorder: Recorder, say: Callable[[bytes], None], guard: Guard
) -> Driver:
    sampling = program.reproduction.sampling
    if program.reproduction.is_served:
        return (LoadDriver if program.pace else TracedLoadDriver)(program, recorder, say)
    if program.pace is None:
        return Driver(program, recorder, say)
    if sampling is None:
        return StepDriver(program, recorder, say, guard.effects)
    return (ProtocolDriver if sampling.protocol else UnchangedDriver)(program, recorder, say)


def _log_pipe(program: Program) -> tuple[int, int]:
    """Where lines are steps, the pipe holds one write, so the program cannot run ahead of us."""
    sampling = program.reproduction.sampling
    tight = bool(sampling and sampling.match) and program.probe != "node"
    ends = os.pipe2(os.O_CLOEXEC | (os.O_DIRECT if tight else 0))
    with suppress(OSError):
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, 4096 if tight else 2**20)
    return ends


class _Watch:
    def __init__(
        self,
        program: Program,
        watchdog: "subprocess.Popen[bytes]",
        log: int,
        channel: socket.socket,
        control: socket.socket,
        gpu: GpuWatch | None,
        shared: SharedMemory,
        guard: Guard,
    ) -> None:
        self._program, self._watchdog = program, watchdog
        self._log, self._channel, self._control = log, channel, control
        self._open = [log, channel.fileno(), control.fileno()]
        self._log_tail = self._unread = b""
        self._stopped_s: float | None = None
        self._memory_bytes = 0
        self._main_pid = read_number(control)
        self._tree = ProcessTree(watchdog.pid, self._main_pid or 0, gpu, shared)
        self._every_step = bool(program.pace and program.pace.every_step)
        self._recorder = Recorder(self._tree, every_pss=self._every_step)
        self.driver = _driver_for(program, self._recorder, self._say, guard)
        self._unchanged = isinstance(self.driver, UnchangedDriver)
        self._teardown_counts = self._every_step and not self._unchanged
        is_probed = program.reproduction.is_probed
        self._stalls = Stalls(self._main_pid or 0, program.limits.time, is_probed=is_probed)

    def run(self, progress: Progress, group: Path | None, faults: MachineFaults) -> Outcome:
        ending = self._follow(progress) if self._main_pid else ("raised", "could not be started")
        self._control.shutdown(socket.SHUT_WR)
        returncode = read_number(self._control)
        peak_bytes = read_number(self._control)
        self._watchdog.wait()
        while self._log in self._open and select.select([self._log], [], [], 0)[0]:
            self._read_log()
        if group and cgroup.was_stopped(group):
            self.driver.ending = exceeded_memory_limit(self._program.limits)
        status, reason = self.driver.ending or ending or self._ending_of(returncode)
        if self.driver.has_released or (self._stopped_s is not None and not self._teardown_counts):
            status, reason = "finished", ""
        recorder = self._recorder
        recorder.close_window()
        if peak_bytes and self._program.runs_whole and self._program.pace is None:
            last = Sample(recorder.elapsed_s, "time", 0, {"peak_rss_bytes": peak_bytes})
            recorder.samples.append(last)
        if self._unchanged and self._stopped_s is None:
            recorder.drop_teardown()
        log_tail = self._log_tail
        if len(log_tail) == LOG_TAIL_BYTES:
            # A line that lost its start could end a path or a token, unrecognised.
            log_tail = log_tail.partition(b"\n")[2] or log_tail.partition(b" ")[2]
        log = log_tail.decode(errors="replace")
        if status == "timeout" and (stall := self._stall()) and stall.frames:
            log += "\n    ".join(["\nIt stood" if log else "It stood", *stall.where]) + "\n"
        if status in ("raised", "crashed"):
            status, reason = faults.cause_of(reason, log) or (status, reason)
        near_limit = self.driver.near_limit
        if status == "memory-limit" and not self.driver.fills_a_cache:
            near_limit = NearLimit("memory", self._program.limits.memory)
        return Outcome(
            status,
            reason + self._where() if reason and status != "refused" else reason,
            log,
            recorder.steps_done,
            recorder.samples,
            recorder.outputs,
            recorder.caches,
            recorder.census,
            recorder.loop,
            near_limit,
        )

    def _follow(self, progress: Progress) -> Ending | None:
        """Return when the program must be ended, or with None when it has ended itself."""
        next_poll = 0.0
        while True:
            wait_s = min(next_poll - time.monotonic(), self.driver.on_time())
            if self.driver.ending:
                return self.driver.ending
            wanted = [fd for fd in self._open if fd != self._log or not self.driver.holds_output]
            readable = select.select(wanted, [], [], max(0, wait_s))[0]
            if self._log in readable:
                self.driver.on_output(self._read_log())
            if self._channel.fileno() in readable and (ending := self._listen()):
                return ending
            if self.driver.stopped and self._stopped_s is None:
                self._stop()
            if self._control.fileno() in readable and self._channel.fileno() not in readable:
                return None
            if (now := time.monotonic()) < next_poll:
                continue
            if ending := self._poll():
                return ending
            cost_s = time.monotonic() - now
            next_poll = now + cost_s + self._pause_s(cost_s)
            progress(self._recorder.levels, self._recorder.elapsed_s, self._stall())

    def _stall(self) -> Stall | None:
        """A clock's ticks are no steps of the program's."""
        recorder, sampling = self._recorder, self._program.reproduction.sampling
        if self._program.pace is None or (sampling and sampling.every):
            return None
        is_working = self._stopped_s is None and not recorder.paused
        if not self._stalls.check(recorder.levels, recorder.elapsed_s, is_working=is_working):
            return None
        place = self._step_under_way() or "in set-up"
        return self._stalls.stall(place, recorder.elapsed_s, self._log_tail)

    def _pause_s(self, cost_s: float) -> float:
        safe_s = (self._program.limits.memory - self._memory_bytes) / FASTEST_BYTES_PER_S
        usual_s = min(max(10 * cost_s, POLL_MIN_S), POLL_MAX_S)
        return min(usual_s, max(safe_s, 2 * cost_s, POLL_NEAR_LIMIT_S))

    def _stop(self) -> None:
        self._stopped_s = self._recorder.elapsed_s
        if self._unchanged:
            self._watchdog.send_signal(signal.SIGUSR1)

    def _poll(self) -> Ending | None:
        grace_s = EXIT_GRACE_S if self._teardown_counts else self._program.clean_up_s
        if self._stopped_s is not None and self._recorder.elapsed_s > self._stopped_s + grace_s:
            return "finished", ""
        counters = self._tree.poll()
        self._memory_bytes = counters.get("tree_memory_bytes", 0)
        if self._stopped_s is None:  # teardown is held to the limits, but is no part of a curve
            self._recorder.note(counters)
        limits = self._program.limits
        if self._stopped_s is None and self._recorder.elapsed_s > limits.time:
            return "timeout", f"exceeded its time limit of {limits.time:g} s"
        return exceeded_limit(limits, counters)

    def _listen(self) -> Ending | None:
        received = b""
        with suppress(ConnectionError):
            received = self._channel.recv(2**16)
        if not received:
            self._open.remove(self._channel.fileno())
        *lines, self._unread = (self._unread + received).split(b"\n")
        if len(self._unread) > 1024 * MAX_LINE_BYTES:
            lines.append(self._unread[:80] + b"\xff")
        for line in lines:
            if self.driver.stopped:
                break
            if self._stalls.takes(line):
                continue
            try:
                self.driver.on_message(line)
            except (ValueError, KeyError, TypeError):
                text = line[:60].decode(errors="replace")
                return "raised", f"wrote {text!r}, which is no line of the protocol, to LEAKLAB_FD"
        return self.driver.ending

    def _say(self, answer: bytes) -> None:
        """A program that does not read its answers must not block us."""
        with suppress(ConnectionError, BlockingIOError):
            self._channel.send(answer, socket.MSG_DONTWAIT)

    def _ending_of(self, returncode: int | None) -> Ending:
        if returncode is None:
            return "killed", "was ended from outside"
        if -returncode in (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP):
            return "killed", f"was ended from outside, by signal {-returncode}"
        if returncode < 0:
            return "crashed", f"was ended by signal {-returncode} ({signal.strsignal(-returncode)})"
        if returncode == 0 and (self._stopped_s is not None or self.driver.may_end_itself):
            return "finished", ""
        return "raised", f"exited with status {returncode}"

    def _where(self) -> str:
        if self._program.pace is None or (self._unchanged and self.driver.may_end_itself):
            return ""
        if self._stopped_s is not None:
            return " after its last step"
        return f" {self._step_under_way() or 'during set-up'}"

    def _step_under_way(self) -> str:
        """Nothing in set-up."""
        first, last = self.driver.steps_under_way
        if last > first:
            return f"in one of steps {first} to {last}"
        return f"in step {first}" if first else ""

    def _read_log(self) -> bytes:
        chunk = os.read(self._log, 2**20)
        if not chunk:
            self._open.remove(self._log)
        self._log_tail = (self._log_tail + chunk[-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
        return chunk
