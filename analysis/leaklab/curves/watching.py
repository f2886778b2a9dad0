"""Follow a running process, and judge it whenever asked."""

from collections.abc import Callable

from leaklab.curves.results import run_of
from leaklab.experiment.model import Metric
from leaklab.runner.counters.host import describe_host
from leaklab.runner.sampling.watching import WatchedProcess
from leaklab.scripts.result import ScriptArm, ScriptResult
from leaklab.store.samples import Progress
from leaklab.units import StepWording
from leaklab.verdict.judge import Judge
from leaklab.verdict.model import ArmRuns

FROM_OUTSIDE = "From outside, fragmentation and a cache that is still filling look like a leak."


class Watch:
    def __init__(self, pid: int, tick_s: float) -> None:
        self._watched, self.wording = WatchedProcess(pid, tick_s), StepWording(tick_s=tick_s)
        self.name = self._watched.name
        self._has_ended = False

    def follow(
        self, time_budget_s: float, wait: Callable[[float], bool], progress: Progress
    ) -> None:
        """Sample until the process ends, the time is spent, or `wait` returns True."""
        recorder = self._watched.recorder
        while (pause_s := self._watched.sample()) is not None:
            progress(recorder.step_samples, recorder.elapsed_s, None)
            if recorder.elapsed_s >= time_budget_s or wait(
                min(pause_s, time_budget_s - recorder.elapsed_s)
            ):
                return
        self._has_ended = True

    def result(self) -> ScriptResult:
        """Judge the samples so far."""
        run = run_of(list(self._watched.recorder.samples), "check", host=describe_host())
        verdict = Judge(Metric(wording=self.wording)).arm(ArmRuns("check", (run,)))
        notes = ["It has ended."] if self._has_ended else []
        if verdict.verdict == "leak" and verdict.families[0].is_host_memory:
            notes.append(FROM_OUTSIDE)
        elif not self._watched.has_worked:
            notes.append("It was idle all the while, and may yet leak when it works.")
        arm = ScriptArm(self.name, (run,), verdict)
        return ScriptResult(self.name, self.wording, (arm,), notes=tuple(notes))
