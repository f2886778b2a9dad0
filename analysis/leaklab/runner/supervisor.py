"""Start one program, let its sampler sample it, and hold its whole tree to the limits."""

import dataclasses
import fcntl
import os
import select
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from leaklab.probe.threads import EndingThreads
from leaklab.runner.counters.gpu_memory import GpuWatch
from leaklab.runner.counters.proc import ProcessTree
from leaklab.runner.counters.shared import SharedLeftovers, SharedMemory, shared_memory
from leaklab.runner.isolation.guard import Guard
from leaklab.runner.process import cgroup
from leaklab.runner.process.endings import (
    Ending,
    MachineFaults,
    exceeded_limit,
    exceeded_memory_limit,
    not_preloaded,
)
from leaklab.runner.process.launch import Launch
from leaklab.runner.process.stalls import Stalls
from leaklab.runner.sampling import samplers
from leaklab.runner.sampling.load import Client, LoadSampler, TracedLoadSampler
from leaklab.runner.sampling.recorder import Recorder
from leaklab.runner.sampling.stepping import StepSampler
from leaklab.store.inspection import Census, FillingCache, Loop, NearLimit, Scan
from leaklab.store.runs import Status
from leaklab.store.samples import Progress, Sample, Stall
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
    scans: tuple[Scan, ...] = ()
    why_not_scanned: str = ""
    loop: Loop | None = None
    near_limit: NearLimit | None = None
    step_time_s: float | None = None
    left: SharedLeftovers = field(default_factory=SharedLeftovers)
    shared_effect: str = ""


def supervise(launch: Launch, progress: Progress = lambda *_: None) -> Outcome:
    """Run a program to its end or its limit, and return what was seen of it."""
    if launch.reproduction.is_served and (why_not_start := Client(launch).why_not_start()):
        return Outcome("refused", why_not_start)
    gpu = GpuWatch(launch.gpus, is_shared=launch.shares_gpu) if launch.gpus else None
    guard = Guard(launch.isolation)
    channel, their_channel = socket.socketpair()
    log, their_log = _log_pipe(launch)
    limits, faults = launch.limits, MachineFaults(launch.variables, has_a_gpu=bool(gpu))
    with (
        open(log, "rb", 0),  # noqa: PTH123 - a descriptor
        channel,
        cgroup.group_for(limits.memory, limits.processes) as group,
        shared_memory() as shared,
    ):
        with open(their_log, "wb", 0), their_channel:  # noqa: PTH123
            watchdog, control = start(
                launch.command,
                their_channel.fileno(),
                str(group or ""),
                guard.preparation,
                cwd=launch.folder,
                env={
                    **launch.variables,
                    **(launch.probe_variables if launch.pace else {}),
                    "LEAKLAB_FD": str(their_channel.fileno()),
                    "LEAKLAB_NEW_FILES": str(shared.notes),
                },
                stdin=subprocess.DEVNULL,
                stdout=their_log,
                stderr=their_log,
            )
        with guard.answering(watchdog.pid), watchdog, control:
            watch = _Watch(launch, watchdog, log, channel, control, gpu, shared, guard)
            with closing(watch.sampler):
                outcome = watch.run(progress, group, faults)
        left = shared.leftovers()
    if watch.sampler.distorted:
        outcome = supervise(dataclasses.replace(launch, may_freeze=False), progress)
    effect = guard.shared_effect or outcome.shared_effect
    return dataclasses.replace(outcome, left=left + outcome.left, shared_effect=effect)


def _sampler_for(
    launch: Launch, recorder: Recorder, say: samplers.Send, guard: Guard
) -> samplers.Sampler:
    sampling = launch.reproduction.sampling
    if launch.reproduction.is_served:
        return (LoadSampler if launch.pace else TracedLoadSampler)(launch, recorder, say)
    if launch.pace is None:
        return samplers.Sampler(launch, recorder, say)
    if sampling is None:
        return StepSampler(launch, recorder, say, guard.effects)
    return (samplers.ProtocolSampler if sampling.protocol else samplers.UnchangedSampler)(
        launch, recorder, say
    )


def _log_pipe(launch: Launch) -> tuple[int, int]:
    """Where lines are steps, the pipe holds one write, so the program cannot run ahead of us."""
    sampling = launch.reproduction.sampling
    tight = bool(sampling and sampling.match) and launch.probe != "node"
    ends = os.pipe2(os.O_CLOEXEC | (os.O_DIRECT if tight else 0))
    with suppress(OSError):
        fcntl.fcntl(ends[0], fcntl.F_SETPIPE_SZ, 4096 if tight else 2**20)
    return ends


class _Watch:
    def __init__(
        self,
        launch: Launch,
        watchdog: "subprocess.Popen[bytes]",
        log: int,
        channel: socket.socket,
        control: socket.socket,
        gpu: GpuWatch | None,
        shared: SharedMemory,
        guard: Guard,
    ) -> None:
        self._launch, self._watchdog = launch, watchdog
        self._log, self._channel, self._control = log, channel, control
        self._open = [log, channel.fileno(), control.fileno()]
        self._log_tail = self._unread = b""
        self._stopped_s: float | None = None
        self._memory_bytes = 0
        self._main_pid = read_number(control)
        self._tree = ProcessTree(watchdog.pid, self._main_pid or 0, gpu, shared)
        self._every_step = bool(launch.pace and launch.pace.every_step)
        threads = EndingThreads(self._main_pid or 0) if launch.reproduction.sampling else None
        self._recorder = Recorder(self._tree, threads, every_pss=self._every_step)
        self.sampler = _sampler_for(launch, self._recorder, self._say, guard)
        self._unchanged = isinstance(self.sampler, samplers.UnchangedSampler)
        self._teardown_counts = self._every_step and not self._unchanged
        is_probed = launch.reproduction.is_probed
        self._stalls = Stalls(self._main_pid or 0, launch.limits.time, is_probed=is_probed)

    def run(self, progress: Progress, group: Path | None, faults: MachineFaults) -> Outcome:
        ending = self._follow(progress) if self._main_pid else ("raised", "could not be started")
        self._control.shutdown(socket.SHUT_WR)
        returncode = read_number(self._control)
        peak_bytes = read_number(self._control)
        self._watchdog.wait()
        while self._log in self._open and select.select([self._log], [], [], 0)[0]:
            self._read_log()
        if group and cgroup.was_stopped(group):
            self.sampler.ending = exceeded_memory_limit(self._launch.limits)
        status, reason = self.sampler.ending or ending or self._ending_of(returncode)
        if self.sampler.has_released or (self._stopped_s is not None and not self._teardown_counts):
            status, reason = "finished", ""
        recorder = self._recorder
        recorder.close_window()
        if peak_bytes and self._launch.runs_whole and self._launch.pace is None:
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
        near_limit = self.sampler.near_limit
        if status == "memory-limit" and not self.sampler.fills_a_cache:
            near_limit = NearLimit("memory", self._launch.limits.memory)
        reason += self._where() if reason and status != "refused" else ""
        found = self.sampler.findings()
        inside = (recorder.caches, found.census, found.scans, found.why_not_scanned, recorder.loop)
        return Outcome(
            status,
            reason,
            log,
            recorder.steps_done,
            recorder.samples,
            recorder.outputs,
            *inside,
            near_limit,
            self._step_time_s(),
        )

    def _step_time_s(self) -> float | None:
        """A command that runs whole is one step. A clock's ticks are no steps of the program's."""
        sampling = self._launch.reproduction.sampling
        if self._launch.pace is None:
            return round(self._recorder.elapsed_s, 4)
        return None if sampling and sampling.every else self.sampler.step_time_s

    def _follow(self, progress: Progress) -> Ending | None:
        """Return when the program must be ended, or with None when it has ended itself."""
        next_poll = 0.0
        while True:
            wait_s = min(next_poll - time.monotonic(), self.sampler.on_time())
            if self.sampler.ending:
                return self.sampler.ending
            wanted = [fd for fd in self._open if fd != self._log or not self.sampler.holds_output]
            readable = select.select(wanted, [], [], max(0, wait_s))[0]
            if self._log in readable:
                self.sampler.on_output(self._read_log())
            if self._channel.fileno() in readable and (ending := self._listen()):
                return ending
            if self.sampler.stopped and self._stopped_s is None:
                self._stop()
            if self._control.fileno() in readable and self._channel.fileno() not in readable:
                return None
            if (now := time.monotonic()) < next_poll:
                continue
            if ending := self._poll():
                return ending
            cost_s = time.monotonic() - now
            next_poll = now + cost_s + self._pause_s(cost_s)
            progress(self._recorder.step_samples, self._recorder.elapsed_s, self._stall())

    def _stall(self) -> Stall | None:
        """A clock's ticks are no steps of the program's."""
        recorder, sampling = self._recorder, self._launch.reproduction.sampling
        if self._launch.pace is None or (sampling and sampling.every):
            return None
        is_working = self._stopped_s is None and not recorder.paused
        if not self._stalls.check(recorder.step_samples, recorder.elapsed_s, is_working=is_working):
            return None
        place = self._step_under_way() or "in set-up"
        return self._stalls.stall(place, recorder.elapsed_s, self._log_tail)

    def _pause_s(self, cost_s: float) -> float:
        safe_s = (self._launch.limits.memory - self._memory_bytes) / FASTEST_BYTES_PER_S
        usual_s = min(max(10 * cost_s, POLL_MIN_S), POLL_MAX_S)
        return min(usual_s, max(safe_s, 2 * cost_s, POLL_NEAR_LIMIT_S))

    def _stop(self) -> None:
        self._stopped_s = self._recorder.elapsed_s
        if self._unchanged:
            self._watchdog.send_signal(signal.SIGUSR1)

    def _poll(self) -> Ending | None:
        grace_s = EXIT_GRACE_S if self._teardown_counts else self._launch.clean_up_s
        if self._stopped_s is not None and self._recorder.elapsed_s > self._stopped_s + grace_s:
            return "finished", ""
        counters = self._tree.poll()
        self._memory_bytes = counters.get("tree_memory_bytes", 0)
        if self._stopped_s is None:  # teardown is held to the limits, but is no part of a curve
            self._recorder.note(counters)
        limits = self._launch.limits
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
        if len(self._unread) > 1024 * samplers.MAX_LINE_BYTES:
            lines.append(self._unread[:80] + b"\xff")
        for line in lines:
            if self.sampler.stopped:
                break
            if self._stalls.takes(line):
                continue
            try:
                self.sampler.on_message(line)
            except (ValueError, KeyError, TypeError):
                text = line[:60].decode(errors="replace")
                return "raised", f"wrote {text!r}, which is no line of the protocol, to LEAKLAB_FD"
        return self.sampler.ending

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
        if returncode == 0 and (self._stopped_s is not None or self.sampler.may_end_itself):
            return "finished", ""
        return "raised", f"exited with status {returncode}"

    def _where(self) -> str:
        if self._launch.pace is None or (self._unchanged and self.sampler.may_end_itself):
            return ""
        if self._stopped_s is not None:
            return " after its last step"
        return f" {self._step_under_way() or 'during set-up'}"

    def _step_under_way(self) -> str:
        """Nothing in set-up."""
        first, last = self.sampler.steps_under_way
        if last > first:
            return f"in one of steps {first} to {last}"
        return f"in step {first}" if first else ""

    def _read_log(self) -> bytes:
        chunk = os.read(self._log, 2**20)
        if not chunk:
            self._open.remove(self._log)
        self._log_tail = (self._log_tail + chunk[-LOG_TAIL_BYTES:])[-LOG_TAIL_BYTES:]
        self.sampler.ending = self.sampler.ending or not_preloaded(chunk, self._launch.variables)
        return chunk
