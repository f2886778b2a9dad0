"""Make the runs of a check or a verification, and judge them."""

import dataclasses
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import UTC, datetime
from pathlib import Path

import leaklab
from leaklab.environments import cache
from leaklab.environments.on_demand import environment_with, python_for
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_file
from leaklab.measure.host import describe_host
from leaklab.measure.launch import caller_variables, scratch_folder
from leaklab.measure.pace import Pace
from leaklab.measure.probe import DIGESTED_STEPS
from leaklab.measure.program import Program
from leaklab.measure.result import Host, RunRecord
from leaklab.measure.samples import BROKEN, Sample
from leaklab.measure.supervisor import Progress, supervise
from leaklab.report.tidy import table_of
from leaklab.report.trial import Trial, TrialArm
from leaklab.trial.request import Request
from leaklab.trial.shadows import refuse_shadowing
from leaklab.units import StepWords
from leaklab.verdict.behaviour import compare_outputs
from leaklab.verdict.growth import coarsest_fix
from leaklab.verdict.judge import growth_question, judge_arm, judge_pair
from leaklab.verdict.model import ArmRuns, ArmVerdict
from leaklab.verdict.stopping import FINEST_BYTES, StopWhenClear

_NEXT_STEPS = {
    "has no `def step():`": "Put the suspect work in one, or measure the script as it is with "
    "--every SECONDS or --match PATTERN."
}


class Display:
    """Shows nothing."""

    def say(self, line: str) -> None:
        """Tell of slow work."""

    def watch(self, label: str, words: StepWords) -> AbstractContextManager[Progress]:
        return nullcontext(lambda *_: None)


def check(request: Request, display: Display) -> Trial:
    with holding_the_cache(request):
        python = _environment(request, "with", display)
        arm = measure(request, request.name, python, pace_for(request), display, digests=False)
    return Trial(request.name, request.reproduction, words_of(request), (arm,))


def verify(request: Request, display: Display) -> Trial:
    """One arm after the other, so that each has the machine to itself."""
    with holding_the_cache(request):
        pythons = {name: _environment(request, name, display) for name in ("before", "after")}
        before = measure(request, "before", pythons["before"], pace_for(request), display)
        pace = pace_for(request, before.verdict)
        after = measure(request, "after", pythons["after"], pace, display)
        was, now = before.runs, after.runs
        agreement, step = compare_outputs(was, now)
        if agreement == "unsure":
            # Only a second run of before can tell another result from a random one.
            pace = Pace(steps=min(was.steps, max(step, DIGESTED_STEPS)))
            again = measure(request, "before, again", pythons["before"], pace, display, repeat=2)
            if not again.record.failed:
                was = _with_witness(was, again.record)
    words = words_of(request)
    pair = judge_pair(was, before.verdict, now, after.verdict, growth_question(words))
    return Trial(request.name, request.reproduction, words, (before, after), pair)


def holding_the_cache(request: Request) -> AbstractContextManager[None]:
    """A check in the caller's Python needs no cache, and works where none can be written."""
    needed = request.python or any(request.specs.values())
    return cache.in_use() if needed else nullcontext()


def _with_witness(before: ArmRuns, again: RunRecord) -> ArmRuns:
    """A second record with the short run's outputs, which has no say in how far before got."""
    first = before.records[0]
    later = {step: output for step, output in first.outputs.items() if step > again.steps}
    if compare_outputs(before, dataclasses.replace(before, records=(again,)))[0] != "same":
        later = {}  # outputs that are random early on are not trusted later
    witness = first.model_copy(update={"outputs": again.outputs | later})
    return dataclasses.replace(before, records=(first, witness))


def words_of(request: Request) -> StepWords:
    sampling = request.reproduction.sampling
    return StepWords(tick_s=sampling.every if sampling else None)


def _environment(request: Request, flag: str, display: Display) -> Path:
    python = python_for(request.python, display.say)
    flags = dict.fromkeys(["with", flag])
    if not (sources := request.sources(*flags)):
        return python
    try:
        python = environment_with(python, sources, display.say)
    except LeaklabError as error:
        typed = " ".join(f"--{f} {spec}" for f in flags for spec in request.specs.get(f, ()))
        raise type(error)(
            f"{typed}: cannot be installed; check the names and versions.\n{error}"
        ) from None
    if flag != "with" and request.reproduction.script:
        refuse_shadowing(request.reproduction.script, python, request.sources(flag))
    return python


def pace_for(request: Request, before: ArmVerdict | None = None) -> Pace:
    options = request.options
    if options.steps:
        return Pace(steps=options.steps)
    if before is None or before.verdict != "leak":
        return Pace(rule=StopWhenClear(options.budget))
    leaks = before.memory.verdict == "leak"
    finest_bytes = coarsest_fix(before.memory) if leaks else FINEST_BYTES
    shows_by = max(trend.shows_by for trend in before.families)
    return Pace(rule=StopWhenClear(options.budget, round(shows_by) + 1, finest_bytes))


def judged(
    record: RunRecord, samples: Sequence[Sample], words: StepWords
) -> tuple[ArmRuns, ArmVerdict]:
    runs = ArmRuns(record.arm, (record,), table_of(record, samples))
    verdict = judge_arm(runs, growth_question(words))
    # A script that breaks is its author's first concern, whatever its samples show.
    if record.status in BROKEN:
        verdict = ArmVerdict("error", verdict.reason, verdict.steps)
    return runs, verdict


def _is_isolated(request: Request, python: Path) -> bool:
    return any(request.specs.values()) or python.is_relative_to(cache.cache_root())


@contextmanager
def program_for(request: Request, role: str, python: Path, repeat: int = 1) -> Iterator[Program]:
    """With no pace yet."""
    with scratch_folder() as scratch:
        variables = {
            "PYTHONHASHSEED": str(repeat),
            **caller_variables(python, scratch, isolated=_is_isolated(request, python)),
            **request.options.env,
            "LEAKLAB_ARM": role,
        }
        reproduction, limits = request.reproduction, request.limits
        yield Program(reproduction, python, Path.cwd(), variables, limits, None, may_use_gpu=True)


def measure(
    request: Request,
    arm: str,
    python: Path,
    pace: Pace,
    display: Display,
    *,
    digests: bool = True,
    repeat: int = 1,
) -> TrialArm:
    started, started_s, words = datetime.now(UTC), time.monotonic(), words_of(request)
    isolated, role = _is_isolated(request, python), arm.partition(",")[0] if digests else "check"
    with program_for(request, role, python, repeat) as program, display.watch(arm, words) as shown:
        outcome = supervise(dataclasses.replace(program, pace=pace, digests=digests), shown)
    if outcome.status == "refused":
        raise InputError(
            f"{request.name}: {outcome.reason}. {_NEXT_STEPS.get(outcome.reason, 'Correct it.')}"
        )
    script = request.reproduction.script
    record = RunRecord(
        leaklab=leaklab.__version__,
        case=request.name,
        target="llvm",
        scale="quick",
        arm=arm,
        repeat=repeat,
        attempt=1,
        started=started.isoformat(timespec="seconds"),
        duration_s=round(time.monotonic() - started_s, 1),
        reproduction_sha256=hash_file(script) if script and script.exists() else "",
        own_interpreter=not isolated,
        host=Host(**describe_host()),
        packages=(),
        **outcome.for_the_record,
    )
    runs, verdict = judged(record, outcome.samples, words)
    specs = (*request.specs.get(arm, ()), *request.specs.get("with", ()))
    return TrialArm(runs, outcome.samples, verdict, specs, python if script or isolated else None)
