"""Make a job's run at a site. Whatever happens to it is a result."""

import dataclasses
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import leaklab
from leaklab.counters import EVERY_STEP_UP_TO
from leaklab.errors import LeaklabError
from leaklab.measure.building import BuildFailed, built_variables
from leaklab.measure.gpu import gpu_to_ourselves
from leaklab.measure.host import describe_host
from leaklab.measure.job import Job, Site, gpu_variable, has_gpu, obstacle_of, this_machine
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.pace import Pace, StopRule
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.samples import Sample
from leaklab.measure.scrub import scrub
from leaklab.measure.supervisor import Outcome, Progress, supervise


class PrepareFailed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def recorded(
    job: Job, run: Callable[[], Outcome], obstacle: str = ""
) -> tuple[dict[str, Any], Sequence[Sample]]:
    """Run it unless something is in the way, and give the part of its record that this adds."""
    started, started_s = time.gmtime(), time.monotonic()
    obstacle = obstacle or obstacle_of(job, this_machine())
    outcome = Outcome("not-run", obstacle) if obstacle else run()
    return {
        "leaklab": leaklab.__version__,
        "started": time.strftime("%Y-%m-%dT%H:%M:%S+00:00", started),
        "duration_s": round(time.monotonic() - started_s, 1),
        "compiled_only": job.cuda and outcome.status != "not-run" and not has_gpu(job.cuda),
        "host": describe_host(),
        **outcome.for_the_record,
    }, outcome.samples


def unmet_outcome(error: LeaklabError, cache: Path) -> Outcome:
    """Of a run whose environment or build could not be made."""
    reason = "could not be built" if isinstance(error, BuildFailed) else "had no environment"
    return Outcome("no-environment", reason, scrub(str(error), {"cache": cache}))


def perform(job: Job, site: Site, progress: Progress, rule: StopRule | None) -> Outcome:
    """The rule ends a run that has no number of steps."""
    pace = (
        Pace(job.steps, every_step=job.steps <= EVERY_STEP_UP_TO) if job.steps else Pace(rule=rule)
    )
    try:
        with staged(job, site, progress) as (program, places):
            return _scrubbed(supervise(dataclasses.replace(program, pace=pace), progress), places)
    except PrepareFailed as failure:
        return failure.outcome


@contextmanager
def staged(
    job: Job, site: Site, progress: Progress = lambda *_: None
) -> Iterator[tuple[Program, dict[str, Path]]]:
    """The job's program with no pace yet, and its folders by the names that a stored text has."""
    with (
        scratch_copy(site.case, job.files) as scratch,
        gpu_to_ourselves() if has_gpu(job.cuda) else nullcontext() as gpu,
    ):
        base = base_variables(site.python, scratch, locked=site.locked) | gpu_variable(job)
        if gpu:
            base["CUDA_VISIBLE_DEVICES"] = gpu.address
        folder = scratch / "case"
        program = Program(
            Reproduction(folder / job.script if job.script else None, job.words, job.sampling),
            site.python,
            folder,
            built_variables(job, site, {**base, **job.variables}),
            job.limits,
            None,
            may_use_gpu=job.cuda,
        )
        places = places_of(site.python, scratch) | {"cache": site.kept_in}
        try:
            program = _with_prepared(program, base, job, site, progress)
        except PrepareFailed as failure:
            raise PrepareFailed(_scrubbed(failure.outcome, places)) from None
        yield program, places


def _scrubbed(outcome: Outcome, places: Mapping[str, Path]) -> Outcome:
    reason, log_tail = scrub(outcome.reason, places), scrub(outcome.log_tail, places)
    return dataclasses.replace(outcome, reason=reason, log_tail=log_tail)


def _with_prepared(
    program: Program, base: Mapping[str, str], job: Job, site: Site, progress: Progress
) -> Program:
    """Run the case's prepare script, once for all arms that share an environment and a build."""
    preparing = job.preparing
    if preparing is None:
        return program

    def prepare(folder: Path) -> None:
        variables = {**base, **preparing.variables, "LEAKLAB_PREPARED": str(folder)}
        outcome = supervise(
            dataclasses.replace(
                program,
                reproduction=Reproduction(program.folder / preparing.script),
                variables=built_variables(job, site, variables),
            ),
            progress,
        )
        if outcome.status != "finished":
            reason = f"could not start: {preparing.script} {outcome.reason}"
            raise PrepareFailed(Outcome("no-environment", reason, outcome.log_tail))

    folder = site.keep("prepared", preparing.key, prepare)
    return dataclasses.replace(
        program, variables={**program.variables, "LEAKLAB_PREPARED": str(folder)}
    )
