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
from leaklab.measure.host import describe_host
from leaklab.measure.launch import base_variables, scratch_copy
from leaklab.measure.packages import packages_of
from leaklab.measure.result import RunRecord, Sample
from leaklab.measure.scrub import scrub
from leaklab.measure.spec import RunSpec
from leaklab.measure.supervisor import Outcome, Program, Progress, supervise

PROBE = Path(__file__).with_name("probe.py")


class _PrepareFailed(Exception):
    def __init__(self, outcome: Outcome) -> None:
        self.outcome = outcome


def measure(
    spec: RunSpec, progress: Progress, attempt: int = 1, environment_error: str = ""
) -> tuple[RunRecord, Sequence[Sample]]:
    """Given an `environment_error`, record it without trying the same build again."""
    started, started_s = datetime.now(UTC), time.monotonic()
    host = describe_host()
    if spec.target == "cuda" and not host.gpus:
        outcome = Outcome("not-run", "The machine has no NVIDIA GPU.")
    elif environment_error:
        outcome = _no_environment(environment_error)
    else:
        try:
            with cache.in_use():
                outcome = _run(spec, progress)
        except LeaklabError as error:
            outcome = _no_environment(str(error))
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
        status=outcome.status,
        reason=outcome.reason,
        ready=any(sample.kind != "time" for sample in outcome.samples),
        steps=outcome.steps,
        outputs=outcome.outputs,
        log_tail=outcome.log_tail,
        reproduction_sha256=spec.folder.files_sha256,
        own_interpreter=isinstance(spec.environment, Path),
        host=host,
        packages=packages_of(spec.environment),
    )
    return record, outcome.samples


def _no_environment(message: str) -> Outcome:
    log = scrub(message, {"cache": cache.cache_root()})
    return Outcome("no-environment", "had no environment", log)


def _run(spec: RunSpec, progress: Progress) -> Outcome:
    case = spec.folder.case
    environment = spec.environment
    python = interpreter_for(environment) if isinstance(environment, Lock) else environment
    with scratch_copy(spec.folder) as scratch:
        program = Program(
            command=[str(python), str(PROBE), str(scratch / "case" / case.script_of(spec.arm))],
            folder=scratch / "case",
            variables=base_variables(python, scratch, locked=isinstance(environment, Lock))
            # Each repeat has its own hash order, and every arm has the same ones.
            | {"PYTHONHASHSEED": str(spec.repeat)}
            | spec.variables
            | {"LEAKLAB_ARM": spec.arm, "LEAKLAB_TARGET": spec.target, "LEAKLAB_SCALE": spec.scale},
            limits=case.limits,
            steps=case.steps_of(spec.arm, spec.scale),
        )
        try:
            outcome = supervise(_with_prepared(program, spec, scratch, progress), progress)
        except _PrepareFailed as failure:
            reason = f"could not start: {case.prepare} {failure.outcome.reason}"
            outcome = Outcome("no-environment", reason, failure.outcome.log_tail)
        places = {
            "case": scratch / "case",
            "tmp": scratch / "tmp",
            "env": python.parents[1],
            "cache": cache.cache_root(),
            "leaklab": PROBE.parent,
        }
        return dataclasses.replace(outcome, log_tail=scrub(outcome.log_tail, places))


def _with_prepared(program: Program, spec: RunSpec, scratch: Path, progress: Progress) -> Program:
    """Run the case's prepare script, once for all arms that share an environment."""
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
                command=[program.command[0], str(script)],
                variables=variables | {"LEAKLAB_PREPARED": str(folder)},
                steps=None,
            ),
            progress,
        )
        if outcome.status != "finished":
            raise _PrepareFailed(outcome)

    if isinstance(spec.environment, Lock):
        inputs = [spec.environment.key, spec.folder.files_sha256, case.prepare, shared]
        key = hash_value([*inputs, spec.target, spec.scale])[:16]
        folder = cache.cached("prepared", key, prepare)
    else:
        # The user's interpreter can change without notice, so nothing made with it is kept.
        folder = scratch / "prepared"
        folder.mkdir()
        prepare(folder)
    return dataclasses.replace(
        program, variables={**program.variables, "LEAKLAB_PREPARED": str(folder)}
    )
