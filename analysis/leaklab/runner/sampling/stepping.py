"""Tell the probe which batches of steps to run, and then to look inside the process."""

import time
from collections.abc import Mapping
from typing import Any

from leaklab.probe.objects.census import DRIFT_INTERVALS
from leaklab.runner.isolation.effects import Effects
from leaklab.runner.process.launch import Launch
from leaklab.runner.sampling.caches import CacheLengths, Conversation
from leaklab.runner.sampling.recorder import Recorder
from leaklab.runner.sampling.samplers import Sampler, Send
from leaklab.store.inspection import Census, Drift, Holder, Loop

# Freezing has distorted a run if it kept this share of the growth from being collected.
THAWED_SHARE = 0.1
# Freeing the caches may take this share of the time that the steps took.
RELEASE_SHARE = 0.2


class StepSampler(Sampler):
    """For the probe, which runs a batch of steps between two samples."""

    may_end_itself = False

    def __init__(
        self, launch: Launch, recorder: Recorder, say: Send, effects: Effects | None
    ) -> None:
        super().__init__(launch, recorder, say)
        self._effects = effects
        self._lengths = CacheLengths()
        self._is_exact = bool(launch.pace and launch.pace.steps)
        self._closing: Conversation | None = None
        self._has_no_more_steps = False

    @property
    def steps_under_way(self) -> tuple[int, int]:
        first, last = super().steps_under_way
        return first, last if self.ending or not first else self._due

    @property
    def fills_a_cache(self) -> bool:
        return bool(self._lengths.filling(self._recorder.steps_done))

    def _on_event(self, message: Any) -> None:
        recorder, event = self._recorder, message["event"]
        if self._effects and self._effects.has_refused and event == "step":
            message["ending"] = "cut"  # the script may have caught the error, and gone on
        self._has_no_more_steps |= bool(message.get("ending"))
        if loop := message.get("loop"):
            if self._effects and self._effects.reason and self._has_no_more_steps:
                loop |= {"objection": self._effects.reason, "can_go_on": True}
            loop |= {"others": tuple(loop["others"]), "ended": self._has_no_more_steps}
            recorder.loop = Loop(**loop)
        if event == "output":
            output = message["output"]
            recorder.outputs[int(message["number"])] = {
                "exact": str(output["exact"]),
                "numbers": [float(number) for number in output["numbers"]],
                "left_out": str(output["left_out"]),
                "version": int(output["version"]),
            }
        elif event == "phase":
            recorder.sample("phase", message["counters"], message["name"])
            self._say(b"go\n")
        elif event in ("ready", "step"):
            self._on_step(message)
        elif self._closing and event in ("counted", "released", "thawed"):
            self._say(self._closing.send(message))
        else:
            raise ValueError(event)

    def _on_step(self, message: Any) -> None:
        recorder, began_s = self._recorder, time.monotonic() - message["cost_s"]
        recorder.steps_done = message["number"]
        if message["ending"] != "cut":  # which may have freed what the loop had kept
            recorder.sample(message["event"], message["counters"])
        self._lengths.note(recorder.steps_done, message["caches"])
        if not self._is_exact:  # only a stopping rule asks
            self._pacer.fills_a_cache = self.fills_a_cache
        if batch := not self._has_no_more_steps and self._plan(began_s):
            order = b"go %d %f\n" % (batch.steps, batch.within_s)
            self._say(b"go\n" if self._every_step else order)
        elif not self.ending:
            self.stopped = False
            self._closing = self._close(time.monotonic() - began_s, frozen=message["frozen"])
            self._say(next(self._closing))

    def _close(self, cost_s: float, *, frozen: bool) -> Conversation:
        """After what is to be the last sample, which took `cost_s`."""
        recorder, step_samples = self._recorder, self._recorder.step_samples
        recorder.paused = True
        if interval := not self._has_no_more_steps and self._pacer.census_interval(step_samples):
            census = recorder.census = yield from self._count(interval)
            may_be_a_cache = census is None or (census.holder and census.holder.may_be_a_cache)
            can_go_on = not self._has_no_more_steps
            if may_be_a_cache and can_go_on and self._pacer.continues_for_cache(step_samples):
                recorder.paused, recorder.census = False, None
                self._released_s = time.monotonic()
                yield b"go 1 0\n"
        counters: Mapping[str, int] = step_samples[-1].counters

        def read(inside: Mapping[str, int]) -> Mapping[str, int]:
            nonlocal counters
            counters = recorder.read(inside)
            return counters

        if self._lengths.filling(step_samples[-1].step):
            self.has_released = True
            steps = [sample.step for sample in step_samples]
            samples = RELEASE_SHARE * (step_samples[-1].time_s - step_samples[0].time_s) / cost_s
            recorder.caches = yield from self._lengths.release(steps, samples, read)
        if frozen:
            thawed = yield b"thaw\n"
            warm, last = step_samples[len(step_samples) // 4], step_samples[-1]
            growth = _live(last.counters) - _live(warm.counters)
            freed = _live(counters) - _live(thawed["counters"])
            self.distorted = growth > 1024 and freed > THAWED_SHARE * growth
        self.stopped = True
        yield b"stop\n"

    def _count(self, interval: int) -> Conversation:
        recorder = self._recorder
        spare_bytes = self._limits.memory - recorder.step_samples[-1].counters["tree_memory_bytes"]
        self._due = recorder.steps_done + DRIFT_INTERVALS * interval
        message = yield b"count %d %d\n" % (interval, spare_bytes)
        if self._is_exact:
            recorder.steps_done = message["number"]
        if (found := message["found"]) is None:
            return None
        drifts = tuple(Drift(*drift) for drift in found["drifts"])
        holder = found["holder"] and Holder(**found["holder"])
        return Census(interval, holder, drifts, found["objects_grow"])


def _live(counters: Mapping[str, int]) -> int:
    return counters.get("heap_bytes", 0) + counters.get("python_bytes", 0)
