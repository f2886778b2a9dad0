"""Tell the user how runs are going, in plain lines."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from leaklab.masking import mask
from leaklab.runner.request import RunKey
from leaklab.store.runs import Run
from leaklab.store.samples import Progress, Sample, Stall
from leaklab.units import StepWording, amount
from leaklab.verdict.model import LEAST_SAMPLES

LINE_S, STALLED_LINE_S = 5, 60


@dataclass
class Delays:
    """Says why a run takes far longer than its time budget, if it has one."""

    time_budget_s: float | None
    _elapsed_s: float = 0
    _is_told: bool = False

    def new_reason(self, step_samples: Sequence[Sample], elapsed_s: float) -> str:
        """Return a sentence the first time that there is one to say."""
        earlier_s, self._elapsed_s = self._elapsed_s, elapsed_s
        if elapsed_s < earlier_s:
            self._is_told = False
            return "starts again, because garbage hung from objects that sampling had frozen."
        stepping_s = elapsed_s - step_samples[0].time_s if step_samples else 0
        if self._is_told or not self.time_budget_s or stepping_s < 2 * self.time_budget_s:
            return ""
        self._is_told = True
        late = f"is past twice its budget of {self.time_budget_s:g} s, because"
        if len(step_samples) <= LEAST_SAMPLES:
            return f"{late} its steps are slow, and a verdict needs {LEAST_SAMPLES} samples."
        return f"{late} the search for lost memory and for its holder takes time of its own."


@dataclass
class Display:
    """Writes lines about the runs of one script. By default they go nowhere."""

    write: Callable[[str], None] = lambda _: None
    timeout_setting: str = "--timeout"
    _stalls_told: set[tuple[RunKey, float]] = field(default_factory=set)

    def say(self, line: str) -> None:
        """Write a line, with its secrets masked."""
        self.write(mask(line))

    def label(self, key: RunKey) -> str:
        """Name a run for the user. The only arm of a check goes by its script's name."""
        name = key.case if key.arm == "check" else key.arm
        return name if key.repeat == 1 else f"{name} #{key.repeat}"

    @contextmanager
    def watch(self, key: RunKey, wording: StepWording) -> Iterator[Progress]:
        """Yield the function that is told of the run's progress while the block makes it."""
        self.say(f"{self.label(key)}: measuring")
        yield self._progress_lines(key, wording, LINE_S)

    def tell_of_run(self, key: RunKey, run: Run, wording: StepWording) -> None:
        """Say what a finished run has left behind."""
        went_on = run.record.loop and run.record.loop.written_passes
        also = ", also in passes beyond the loop's end," if went_on else ""
        kept = [f"The files that it wrote{also} are in {run.kept_files}"] if run.kept_files else []
        for note in (*run.notes, *kept):
            self.say(f"{self.label(key)}: {note}")

    def _progress_lines(self, key: RunKey, wording: StepWording, interval_s: float) -> Progress:
        next_s = interval_s

        def progress(step_samples: Sequence[Sample], elapsed_s: float, stall: Stall | None) -> None:
            nonlocal next_s
            if stall and self._tell_once(key, stall):
                next_s = elapsed_s + STALLED_LINE_S
            if elapsed_s >= next_s:
                next_s += max(interval_s, next_s if stall else next_s // 4)
                self.say(self._status(key, wording, step_samples, elapsed_s, stall))

        return progress

    def _tell_once(self, key: RunKey, stall: Stall) -> bool:
        if is_new := (key, stall.since_s) not in self._stalls_told:
            self._stalls_told.add((key, stall.since_s))
            self.say(f"{self.label(key)}: {stall.describe(self.timeout_setting)}")
        return is_new

    def _status(
        self,
        key: RunKey,
        wording: StepWording,
        step_samples: Sequence[Sample],
        now_s: float,
        stall: Stall | None,
    ) -> str:
        if stall:
            return f"{self.label(key)}: still {stall.place}, for {stall.waited_s:.0f} s"
        if not step_samples:
            return f"{self.label(key)}: setting up, {now_s:.0f} s"
        growth = step_samples[-1].live_bytes - step_samples[0].live_bytes
        span = wording.span(step_samples[-1].step) + (
            "" if wording.tick_s else f" after {now_s:.0f} s"
        )
        return f"{self.label(key)}: {span}, live memory {'+' * (growth >= 0)}{amount(growth)}"


@dataclass
class CaseDisplay(Display):
    """Writes fewer lines, since the runs of many cases share one terminal."""

    timeout_setting: str = "`limits.time` in case.yaml"

    def label(self, key: RunKey) -> str:
        return f"{key.case} {key.target} {key.arm} #{key.repeat}"

    @contextmanager
    def watch(self, key: RunKey, wording: StepWording) -> Iterator[Progress]:
        yield self._progress_lines(key, wording, 6 * LINE_S)

    def tell_of_run(self, key: RunKey, run: Run, wording: StepWording) -> None:
        done = (
            run.record.reason
            or f"{wording.span(run.record.steps)} in {run.record.duration_s:.0f} s"
        )
        self.say(" ".join([f"{self.label(key)}: {done}{'.' * bool(run.notes)}", *run.notes]))
