"""Write down a cell with its case as it was, drop the runs that it replaces, and judge it."""

import json
import shlex
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from leaklab.cases.archive import bundled_root
from leaklab.cases.folder import CaseFolder
from leaklab.cases.model import Case
from leaklab.engine.run import make_run
from leaklab.engine.workspaces import workspace_of
from leaklab.environments.lockfile import Lock
from leaklab.files import write_atomically
from leaklab.results.layout import RUN_FILE, trace_beside
from leaklab.results.reading import read_record
from leaklab.results.runs import write_run
from leaklab.results.store import Cell, read_cell, source_text, write_cell
from leaklab.scrub import SECRET_NAME, public
from leaklab.workflow.plan import PlannedCell, traced_runs
from leaklab.workflow.settings import Settings

_SOURCE_SUFFIXES = (".py", ".go", ".c", ".cc", ".cpp", ".h", ".rs", ".sh")


def _store(planned: PlannedCell, settings: Settings) -> None:
    for run in (run for run in planned.runs if run.is_skipped):
        stored = run.stored()
        if stored is None or stored.reason != run.spec.skip_reason:
            write_run(run.path, make_run(run.spec.request_here(), workspace_of(run.spec)))
    write_cell(planned.path, describe_cell(planned, settings))
    _drop_replaced(planned)


def describe_cell(planned: PlannedCell, settings: Settings, *, bundled: bool = False) -> Cell:
    not_run = planned.not_run
    if not_run and planned.target == "cuda" and not planned.machine.gpus:
        not_run += " The machine has no NVIDIA GPU either."
    return Cell(
        case=planned.folder.name,
        scale=settings.scale,
        target=planned.target,
        definition=_without_private(planned.folder),
        sources=_sources(planned.folder),
        command=(_bundle_commands if bundled else _run_command)(planned, settings),
        runs=tuple(run.path.name for run in planned.runs),
        not_run=not_run,
        newer_release=_newer_release(planned),
    )


def _newer_release(planned: PlannedCell) -> str | None:
    arm = planned.folder.case.newest_arm
    used = (run.spec.environment for run in planned.runs if run.spec.arm == arm)
    return next((lock.newer for lock in used if isinstance(lock, Lock)), None)


def _without_private(folder: CaseFolder) -> Case:
    definition = folder.case.model_dump()
    for section in ("environments", "arms", "targets", "scales"):
        for entry in definition[section].values():
            entry["variables"] = {
                name: "<secret>" if SECRET_NAME.search(name) else public(value)
                for name, value in entry["variables"].items()
            }
            if entry.get("interpreter"):
                entry["interpreter"] = Path(entry["interpreter"]).name
    commands = [(definition, "command"), (definition, "arguments")]
    owners = (*definition["arms"].values(), *definition["environments"].values())
    builds = (owner["build"] for owner in (definition, *owners))
    commands += [(build, "command") for build in builds if build]
    for owner, key in commands:
        owner[key] = [public(word) for word in owner[key]]
    return Case.model_validate(definition)


def _sources(folder: CaseFolder) -> dict[str, str]:
    """The arms' scripts first, then the folder's other source files, with shell scripts last."""
    case = folder.case
    scripts = [case.script_of(arm) for arm in case.arms if not case.command]
    files = (path for path in folder.files if path.suffix.lower() in _SOURCE_SUFFIXES)
    others = [path.relative_to(folder.path).as_posix() for path in files]
    others.sort(key=lambda name: name.endswith(".sh"))
    return {name: source_text(folder.path / name) for name in dict.fromkeys([*scripts, *others])}


def _choices(planned: PlannedCell, settings: Settings, extras: Iterable[str]) -> list[str]:
    folder = planned.folder
    path = folder.path.resolve()
    in_archive = path.parent == (bundled_root() / "repros").resolve()
    words = [folder.name if in_archive else f"path/to/{path.name}"]
    words += ["--target", planned.target, "--scale", settings.scale]
    if settings.repeats:
        words += ["--repeats", str(settings.repeats)]
    for extra in dict.fromkeys(extras):
        words += ["--extra", extra]
    return words


def _run_command(planned: PlannedCell, settings: Settings) -> str:
    case = planned.folder.case
    # A measured run is kept when its extra is turned off, so the settings do not tell.
    made = [run.spec for run in planned.runs if read_record(run.path).was_run]
    extras = (extra for spec in made for extra in spec.needed_extras.values())
    words = ["leaklab", "run", *_choices(planned, settings, extras)]
    if any(trace_beside(run.path).exists() for run in planned.runs) or traced_runs(
        planned, settings
    ):
        words.append("--explain")
    for arm in settings.python:
        if arm in case.arms and case.takes_interpreter(arm):
            words += ["--python", f"{arm}=path/to/python"]
    return shlex.join(words)


def _bundle_commands(planned: PlannedCell, settings: Settings) -> str:
    """The runner adds the line that started it."""
    needed = (extra for run in planned.runs for extra in run.spec.needed_extras.values())
    extras = (extra for extra in needed if extra in settings.extras)
    return shlex.join(["leaklab", "bundle", *_choices(planned, settings, extras)])


def _drop_replaced(planned: PlannedCell) -> None:
    """Repeats beyond the planned ones stay, for when they are asked for again."""
    current = {(run.spec.arm, run.spec.repeat): run.path.stem for run in planned.runs}
    for path in planned.path.iterdir():
        found = RUN_FILE.fullmatch(path.name)
        stem = path.stem.removesuffix(".trace")
        if found and current.get((found["arm"], int(found["repeat"])), stem) != stem:
            path.unlink()


def judge(planned: PlannedCell, settings: Settings, output: Path) -> None:
    """The judge rule's job."""
    from leaklab.engine.judge import judge_cell  # NumPy is slow to import

    _store(planned, settings)
    verdicts = asdict(judge_cell(read_cell(planned.path)))
    write_atomically(output, json.dumps(verdicts, default=lambda of_numpy: of_numpy.item()))
