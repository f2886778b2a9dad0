"""Tell the probe which batches of steps to run, and then to look inside the process."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from leaklab.runner.isolation.effects import Effects
from leaklab.runner.process.launch import Launch
from leaklab.runner.sampling.caches import CacheLengths, Conversation
from leaklab.runner.sampling.censuses import Censuses
from leaklab.runner.sampling.recorder import Recorder
from leaklab.runner.sampling.samplers import Sampler, Send
from leaklab.store.inspection import Loop
from leaklab.verdict.model import Findings

# Freezing has distorted a run if it kept this share of the growth from being collected.
THAWED_SHARE = 0.1
# Freeing the caches may take this share of the time that the steps took.
RELEASE_SHARE = 0.2
# About what the supervisor adds to the cost of a sample.
READING_S = 0.002


class StepSampler(Sampler):
    """For the probe, which runs a batch of steps between two samples."""

    may_end_itself = False

    def __init__(
        self, launch: Launch, recorder: Recorder, say: Send, effects: Effects | None
    ) -> None:
        super().__init__(launch, recorder, say)
        self._effects = effects
        self._lengths = CacheLengths()
        self._censuses = Censuses(launch, self._lengths, self._pacer, self._scanner)
        self._was_stopping = False
        self._closing: Conversation | None = None
        self._has_no_more_steps = False

    @property
    def steps_under_way(self) -> tuple[int, int]:
        first, last = super().steps_under_way
        return first, last if self.ending or not first else self._due

    @property
    def fills_a_cache(self) -> bool:
        return bool(self._lengths.filling(self._recorder.steps_done))

    def findings(self) -> Findings:
        return replace(
            super().findings(), census=self._censuses.result(self._recorder.step_samples)
        )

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
        elif event == "counted":
            self._was_stopping &= not self._censuses.note(message["found"])
            self._counting_s += time.monotonic() - self._released_s
        elif self._closing and event in ("released", "thawed"):
            self._say(self._closing.send(message))
        else:
            raise ValueError(event)

    def _on_step(self, message: Any) -> None:
        recorder, began_s = self._recorder, time.monotonic() - message["cost_s"]
        self._scanner.types = message["types"]
        if self._was_stopping:  # the census has found nothing that is worth more steps
            self._begin_closing(message)
            return
        if has_counted := recorder.paused:
            recorder.read({})  # which takes the census's peak with it
            recorder.paused = False
        recorder.steps_done = message["number"]
        if message["ending"] != "cut":  # which may have freed what the loop had kept
            recorder.sample(message["event"], message["counters"])
            if has_counted:
                self._censuses.note_pages(*recorder.step_samples[-2:])
                recorder.leave_out_last_rise_of_pages()
            else:
                self._time_batch(began_s)
        self._lengths.note(recorder.steps_done, message["caches"])
        batch = None if self._has_no_more_steps else self._plan(began_s)
        if self.ending:
            return
        if self._has_no_more_steps:
            if message["ending"] != "cut" and recorder.step_samples:
                self._scanner.scan_at_the_end(recorder.step_samples)
        elif census := self._censuses.due(recorder.step_samples, self.stepping_s, not batch):
            self._was_stopping, self.stopped, recorder.paused = not batch, False, True
            self._due = recorder.steps_done + census.most_steps
            self._say(b"count %d %d %d\n" % census)
            return
        if batch:
            order = b"go %d %f\n" % (batch.steps, batch.within_s)
            self._say(b"go\n" if self._every_step else order)
        else:
            self._begin_closing(message)

    def _begin_closing(self, message: Any) -> None:
        self.stopped = False
        self._closing = self._close(message["cost_s"] + READING_S, frozen=message["frozen"])
        self._say(next(self._closing))

    def _close(self, cost_s: float, *, frozen: bool) -> Conversation:
        """After the last sample, which took `cost_s`."""
        recorder, step_samples = self._recorder, self._recorder.step_samples
        recorder.paused = True
        counters: Mapping[str, int] = step_samples[-1].counters

        def read(inside: Mapping[str, int]) -> Mapping[str, int]:
            nonlocal counters
            counters = recorder.read(inside)
            return counters

        if step_samples and self._lengths.filling(step_samples[-1].step):
            self.has_released = True
            samples = RELEASE_SHARE * self.stepping_s / cost_s
            recorder.caches = yield from self._lengths.release(step_samples, samples, read)
        if frozen:
            thawed = yield b"thaw\n"
            warm, last = step_samples[len(step_samples) // 4], step_samples[-1]
            growth = _live(last.counters) - _live(warm.counters)
            freed = _live(counters) - _live(thawed["counters"])
            self.distorted = growth > 1024 and freed > THAWED_SHARE * growth
        self.stopped = True
        yield b"stop\n"


def _live(counters: Mapping[str, int]) -> int:
    return counters.get("heap_bytes", 0) + counters.get("python_bytes", 0)
