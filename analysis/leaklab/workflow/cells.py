"""Describe a cell with its case as it was, store it, and judge it."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from leaklab.environments.lockfile import Lock
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.files import bundled_root, write_atomically
from leaklab.runner.executor import LocalExecutor
from leaklab.store.definitions import public_definition
from leaklab.store.layout import trace_beside
from leaklab.store.reading import read_record
from leaklab.store.runs import write_run
from leaklab.store.store import Cell, read_cell, source_text
from leaklab.tables.judging import judge_cell
from leaklab.workflow.planning.plan import PlannedCell, traced_runs
from leaklab.workflow.replacing import store_cell
from leaklab.workflow.settings import Settings

_SOURCE_SUFFIXES = (".py", ".go", ".c", ".cc", ".cpp", ".h", ".rs", ".sh")


def _record_skipped(planned: PlannedCell) -> None:
    for run in (run for run in planned.runs if run.is_skipped):
        stored = run.stored()
        if stored is None or stored.reason != run.spec.skip_reason:
            executor = LocalExecutor(run.spec.source.workspace_of)
            executor.execute([run.spec.request_here()])
            write_run(run.path, *executor.runs.values())


def describe_cell(planned: PlannedCell, settings: Settings, *, bundled: bool = False) -> Cell:
    """Return a cell's description, from which its page is made without the case's folder."""
    not_run = planned.not_run
    if not_run and planned.target == "cuda" and not planned.machine.gpus:
        not_run += " The machine has no NVIDIA GPU either."
    return Cell(
        case=planned.folder.name,
        scale=settings.scale,
        target=planned.target,
        definition=public_definition(planned.folder.case),
        sources=sources_of(planned.folder),
        command=(_bundle_commands if bundled else _run_command)(planned, settings),
        runs=tuple(run.path.name for run in planned.runs),
        not_run=not_run,
        newer_release=_newer_release(planned),
    )


def _newer_release(planned: PlannedCell) -> str | None:
    arm = planned.folder.case.newest_arm
    used = (run.spec.environment for run in planned.runs if run.spec.arm == arm)
    return next((lock.newer for lock in used if isinstance(lock, Lock)), None)


def sources_of(folder: CaseFolder) -> dict[str, str]:
    """Return the arms' scripts, then the folder's other source files, and last the patches."""
    case = folder.case
    scripts = [case.script_of(arm) for arm in case.arms if not case.command]
    files = (path for path in folder.files if path.suffix.lower() in _SOURCE_SUFFIXES)
    others = [path.relative_to(folder.path).as_posix() for path in files]
    others.sort(key=lambda name: name.endswith(".sh"))
    others += [
        patch for arm in case.arms.values() for patch in arm.patches if isinstance(patch, str)
    ]
    return {name: source_text(folder.path_of(name)) for name in dict.fromkeys([*scripts, *others])}


def _choices(planned: PlannedCell, settings: Settings, extras: Iterable[str]) -> list[str]:
    folder = planned.folder
    path = folder.path.resolve()
    in_archive = path.parent == (bundled_root() / "repros").resolve()
    argv = [folder.name if in_archive else f"path/to/{path.name}"]
    argv += ["--target", planned.target, "--scale", settings.scale]
    if settings.repeats:
        argv += ["--repeats", str(settings.repeats)]
    for extra in dict.fromkeys(extras):
        argv += ["--extra", extra]
    return argv


def _run_command(planned: PlannedCell, settings: Settings) -> str:
    case = planned.folder.case
    # A measured run is kept when its extra is turned off, so the settings do not tell.
    made = [run.spec for run in planned.runs if read_record(run.path).was_run]
    extras = (extra for spec in made for extra in spec.source.needed_extras(spec.arm).values())
    argv = ["leaklab", "run", *_choices(planned, settings, extras)]
    was_traced = any(trace_beside(run.path).exists() for run in planned.runs)
    if was_traced or traced_runs(planned, settings):
        argv.append("--explain")
    for arm in settings.python:
        if arm in case.arms and case.takes_interpreter(arm):
            argv += ["--python", f"{arm}=path/to/python"]
    return shlex.join(argv)


def _bundle_commands(planned: PlannedCell, settings: Settings) -> str:
    """The runner adds the line that started it."""
    specs = (run.spec for run in planned.runs)
    needed = (extra for spec in specs for extra in spec.source.needed_extras(spec.arm).values())
    extras = (extra for extra in needed if extra in settings.extras)
    return shlex.join(["leaklab", "bundle", *_choices(planned, settings, extras)])


def judge(planned: PlannedCell, settings: Settings, output: Path) -> None:
    """Record a cell's skipped runs, store the cell, and write its verdicts."""
    _record_skipped(planned)
    store_cell(planned, describe_cell(planned, settings), settings.layout)
    verdicts = asdict(judge_cell(read_cell(planned.path)))
    write_atomically(output, json.dumps(verdicts, default=lambda of_numpy: of_numpy.item()))
