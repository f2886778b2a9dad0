"""Make one run. Whatever happens to it is a result."""

import dataclasses
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

import leaklab
from leaklab.environments import cache
from leaklab.environments.build import interpreter_for
from leaklab.environments.lockfile import Lock
from leaklab.errors import LeaklabError
from leaklab.files import hash_value
from leaklab.measure.building import BuildFailed, made_for, with_built
from leaklab.measure.host import describe_host
from leaklab.measure.launch import base_variables, places_of, scratch_copy
from leaklab.measure.pace import Pace, StopRule
from leaklab.measure.packages import packages_of
from leaklab.measure.program import Program, Reproduction
from leaklab.measure.result import RunRecord, Sample
from leaklab.measure.scrub import scrub
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import Outcome, Progress, supervise


class _PrepareFailed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def measure(
    spec: RunSpec,
    progress: Progress,
    rule: StopRule | None = None,
    attempt: int = 1,
    unmet: Outcome | None = None,
) -> tuple[RunRecord, Sequence[Sample]]:
    """The rule ends a run that has no number of steps.

    Given how an `unmet` environment or build failed, record that without trying it again.
    """
    started, started_s = datetime.now(UTC), time.monotonic()
    if obstacle := spec.obstacle:
        outcome = Outcome("not-run", obstacle)
    elif unmet:
        outcome = unmet
    else:
        try:
            with cache.in_use():
                outcome = _run(spec, progress, rule)
        except LeaklabError as error:
            outcome = outcome_of(error)
    record = RunRecord(
        leaklab=leaklab.__version__,
        case=spec.folder.name,
        target=spec.target,
        scale=spec.scale,
        arm=spec.arm,
        repeat=spec.repeat,
        attempt=attempt,
        started=started.isoformat(timespec="seconds"),
        duration_s=round(time.monotonic() - started_s, 1),
        reproduction_sha256=spec.folder.files_sha256,
        own_interpreter=isinstance(spec.environment, Path),
        host=describe_host(),
        packages=packages_of(spec.environment),
        **outcome.for_the_record,
    )
    return record, outcome.samples


def outcome_of(error: LeaklabError) -> Outcome:
    """Of a run whose environment or build could not be made."""
    reason = "could not be built" if isinstance(error, BuildFailed) else "had no environment"
    return Outcome("no-environment", reason, scrub(str(error), {"cache": cache.cache_root()}))


def _run(spec: RunSpec, progress: Progress, rule: StopRule | None) -> Outcome:
    case = spec.folder.case
    environment = spec.environment
    locked = isinstance(environment, Lock)
    python = (
        interpreter_for(environment, spec.folder.path)
        if isinstance(environment, Lock)
        else environment
    )
    steps = case.steps_of(spec.arm, spec.scale)
    with scratch_copy(spec.folder) as scratch:
        script = None if case.command else scratch / "case" / case.script_of(spec.arm)
        program = Program(
            Reproduction(script, (*case.command, *case.arguments), case.sampling),
            python,
            folder=scratch / "case",
            variables=base_variables(python, scratch, locked=locked)
            # Each repeat has its own hash order, and every arm has the same ones.
            | {"PYTHONHASHSEED": str(spec.repeat)}
            | spec.variables
            | {"LEAKLAB_ARM": spec.arm, "LEAKLAB_TARGET": spec.target, "LEAKLAB_SCALE": spec.scale},
            limits=case.limits,
            pace=Pace(steps, every_step=True) if steps else Pace(rule=rule),
        )
        program = with_built(program, spec, scratch)
        try:
            outcome = supervise(_with_prepared(program, spec, scratch, progress), progress)
        except _PrepareFailed as failure:
            reason = f"could not start: {case.prepare} {failure.outcome.reason}"
            outcome = Outcome("no-environment", reason, failure.outcome.log_tail)
        places = places_of(python, scratch)
        return dataclasses.replace(
            outcome, reason=scrub(outcome.reason, places), log_tail=scrub(outcome.log_tail, places)
        )


def _with_prepared(program: Program, spec: RunSpec, scratch: Path, progress: Progress) -> Program:
    """Run the case's prepare script, once for all arms that share an environment and a build."""
    case = spec.folder.case
    if case.prepare is None:
        return program
    script = scratch / "case" / case.prepare
    shared = case.shared_variables_of(spec.arm, spec.target, spec.scale)
    of_the_arm = {*case.arms[spec.arm].variables, "LEAKLAB_ARM"}
    variables = {k: v for k, v in program.variables.items() if k not in of_the_arm} | shared

    def prepare(folder: Path) -> None:
        outcome = supervise(
            dataclasses.replace(
                program,
                reproduction=Reproduction(script),
                variables=variables | {"LEAKLAB_PREPARED": str(folder)},
                pace=None,
            ),
            progress,
        )
        if outcome.status != "finished":
            raise _PrepareFailed(outcome)

    key = hash_value([spec.build_key, spec.folder.files_sha256, case.prepare, shared, spec.scale])
    folder = made_for(spec, "prepared", key[:16], scratch, prepare)
    return dataclasses.replace(
        program, variables={**program.variables, "LEAKLAB_PREPARED": str(folder)}
    )
