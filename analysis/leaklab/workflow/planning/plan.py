"""List the runs that the settings ask for, and name the file that each one leaves.

A result's name holds a fingerprint of all that decides it. Snakemake's own triggers need file times
and its metadata, which a copied or cloned report has lost, and they would measure it all again.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from leaklab.environments.lockfile import Lock, read_lock
from leaklab.errors import InputError
from leaklab.experiment.cases.archive import ALL, load_cases
from leaklab.experiment.cases.documents import suggestion
from leaklab.experiment.cases.fields import TargetName
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.model import Case
from leaklab.files import find_program
from leaklab.runner.cases import CaseExperiment, CaseRun
from leaklab.runner.counters.host import Machine, this_machine
from leaklab.store.layout import Layout
from leaklab.store.reading import DamagedError, read_record
from leaklab.store.runs import RunRecord
from leaklab.workflow.planning.choices import arms_left_out, chosen_cases, is_asked_for
from leaklab.workflow.planning.cluster import NodeKind, choose, node_kinds
from leaklab.workflow.planning.first_method import runs_of_method_1
from leaklab.workflow.settings import Settings

_EnvironmentOf = Callable[[CaseFolder, str], Lock | Path]


@dataclass(frozen=True)
class PlannedRun:
    spec: CaseRun
    path: Path
    attempts: tuple[Path, ...]
    """Those that are stored, the oldest first. They may include `path`."""

    @property
    def next_attempt(self) -> Path:
        numbers = (int(path.stem.rpartition("-")[2]) for path in self.attempts)
        return self.path.with_name(f"{self.spec.name}-{max(numbers, default=0) + 1}.json")

    @property
    def is_skipped(self) -> bool:
        """Tell whether the run cannot be made, and so is not worth a job of its own."""
        if not self.spec.skip_reason:
            return False
        record = self.stored()
        return record is None or not record.was_run

    def stored(self) -> RunRecord | None:
        """Return the run's record, or None if it is missing or damaged."""
        try:
            return read_record(self.path)
        except DamagedError:
            return None


@dataclass(frozen=True)
class PlannedCell:
    """One case on one target."""

    folder: CaseFolder
    target: TargetName
    path: Path
    machine: Machine
    runs: tuple[PlannedRun, ...] = ()
    not_run: str = ""

    @property
    def key(self) -> tuple[str, ...]:
        """Return the cell's case, scale and target."""
        return self.path.parts[-3:]


@dataclass(frozen=True)
class Plan:
    settings: Settings
    layout: Layout
    cells: tuple[PlannedCell, ...]

    @property
    def runs(self) -> list[PlannedRun]:
        return [run for cell in self.cells for run in cell.runs]

    @property
    def comparisons(self) -> set[tuple[str, ...]]:
        """Return the case, scale, target and name of each comparison that was asked for."""
        return {
            (*cell.key, name)
            for cell in self.cells
            for name in cell.folder.case.comparisons
            if is_asked_for(cell.folder.case, name, self.settings)
        }


def traced_runs(cell: PlannedCell, settings: Settings) -> list[PlannedRun]:
    """Return the first run of each arm that is traced if it leaks."""
    case = cell.folder.case
    arms = case.compared_arms if settings.explain and case.is_traceable else []
    firsts = (run for run in cell.runs if run.spec.request.repeat == 1 and run.spec.arm in arms)
    return [run for run in firsts if not run.spec.skip_reason]


def make_plan(settings: Settings, *, slurm: bool = False) -> Plan:
    """Plan a call. All that can be refused is refused here, before anything runs."""
    layout = settings.layout
    layout.require_usable()
    folders = load_cases(settings.cases)
    output = layout.root.resolve()
    for path in (folder.path.resolve() for folder in folders):
        if output.is_relative_to(path) and not output.is_relative_to(path / "reports"):
            raise InputError(
                f"{layout.root}: lies in a case's folder, so each result would change the case. "
                "Choose an output outside it, or below its reports/."
            )
    for arm in settings.python:
        _require_replaceable(arm, folders)
    kinds = node_kinds(settings.partitions) if slurm else ()
    return _plan(settings, layout, folders, partial(environment_for, settings.python), kinds)


def plan_for_elsewhere(settings: Settings) -> Plan:
    """Plan for a machine whose interpreters are not known yet, and which has no results."""
    layout = Layout(Path(os.devnull))
    plan = _plan(settings, layout, load_cases(settings.cases), lambda *_: Path("python"))

    def portable(cell: PlannedCell) -> PlannedCell:
        if all(map(cell.folder.case.takes_interpreter, cell.folder.case.arms)):
            return cell
        reason = "It needs its locked tools, which an installed Python cannot replace."
        return replace(cell, runs=(), not_run=reason)

    return replace(plan, cells=tuple(map(portable, plan.cells)))


def _plan(
    settings: Settings,
    layout: Layout,
    folders: list[CaseFolder],
    environment_of: _EnvironmentOf,
    kinds: Sequence[NodeKind] = (),
) -> Plan:
    for extra in settings.extras:
        _require_known(extra, folders)
    folders = chosen_cases(folders, settings)
    cells = [
        _cell(folder.on(target), target, settings, layout, environment_of, kinds)
        for folder in folders
        for target in dict.fromkeys(settings.targets or folder.case.targets)
    ]
    return Plan(settings, layout, tuple(cells))


def _require_replaceable(arm: str, folders: list[CaseFolder]) -> None:
    arms = dict.fromkeys(name for folder in folders for name in folder.case.arms)
    if arm not in arms:
        raise InputError(f"The setting python: there is no arm {arm!r}; {suggestion(arm, arms)}")
    if not any(arm in f.case.arms and f.case.takes_interpreter(arm) for f in folders):
        raise InputError(
            f"The setting python: the arm {arm!r} needs its locked tools, which a Python cannot "
            "replace. Remove the setting, and change the case's environment instead."
        )


def _require_known(extra: str, folders: list[CaseFolder]) -> None:
    """An extra of a case that is left out does no harm, so it can stay in leaklab.yaml."""
    extras = dict.fromkeys(name for folder in folders for name in folder.case.all_extras)
    if extra not in extras:
        with suppress(InputError):
            extras |= {name: None for one in load_cases([ALL]) for name in one.case.all_extras}
    if extra not in extras:
        next_step = suggestion(extra, extras) if extras else "these cases have none, so remove it"
        raise InputError(f"The setting extras: there is no extra {extra!r}; {next_step}")


def environment_for(pythons: Mapping[str, str], folder: CaseFolder, arm: str) -> Lock | Path:
    """Return an arm's lock, or the interpreter that the user or the case names for it."""
    if arm in pythons and folder.case.takes_interpreter(arm):
        return _interpreter(pythons[arm], Path.cwd(), f"The setting python.{arm}")
    name = folder.case.environment_of(arm)
    if interpreter := folder.case.environments[name].interpreter:
        return _interpreter(interpreter, folder.path, f"{folder.path}: environments.{name}")
    return read_lock(folder, name)


def _interpreter(name: str, base: Path, source: str) -> Path:
    if (found := find_program(name, base)) is None:
        raise InputError(f"{source}: {name!r} is not a program. Give the path of a Python.")
    return found


def _cell(
    folder: CaseFolder,
    target: TargetName,
    settings: Settings,
    layout: Layout,
    environment_of: _EnvironmentOf,
    kinds: Sequence[NodeKind],
) -> PlannedCell:
    case, scale = folder.case, settings.scale
    path = layout.cell(folder.name, scale, target)
    memory_bytes = max(memory_bytes_of(case, arm) for arm in case.arms)
    needs = Machine(case.cores, memory_bytes, gpus=int(target == "cuda"))
    machine = choose(kinds, needs) if kinds else this_machine()
    if reason := why_not_run(case, target, settings):
        return PlannedCell(folder, target, path, machine, not_run=reason)
    environments = {arm: environment_of(folder, arm) for arm in case.arms}
    choices = (settings.extras, settings.repeats, machine, arms_left_out(case, settings))
    specs = CaseExperiment(folder, target, scale, environments, *choices).runs()
    older, stored, runs = runs_of_method_1(path, specs), attempts_in(path), []
    for spec in sorted(specs, key=lambda spec: [*case.arms].index(spec.arm)):
        attempts = (*filter(None, [older.get(spec.name)]), *stored.get(spec.name, ()))
        last = attempts[-1] if attempts else path / f"{spec.name}-1.json"
        runs.append(PlannedRun(spec, last, attempts))
    return PlannedCell(folder, target, path, machine, tuple(runs))


def why_not_run(case: Case, target: TargetName, settings: Settings) -> str | None:
    """Say why a case cannot run on this target and scale on any machine."""
    if case.retired:
        return f"The case is retired. {case.retired}"
    if target not in case.targets:
        return f"The case has no {target} target."
    if settings.scale not in case.scales:
        return f"The case has no {settings.scale} scale."
    return case.targets[target].not_run


def memory_bytes_of(case: Case, arm: str) -> int:
    """Return the most memory that an arm's run or any of its builds may use."""
    return max(limits.memory for limits in (case.limits, *(b.limits for b in case.builds_of(arm))))


def attempts_in(folder: Path, pattern: str = "*-*.json") -> dict[str, list[Path]]:
    """Return the files named NAME-NUMBER, by name and in the order of their numbers."""
    parts = ((*path.stem.rpartition("-"), path) for path in folder.glob(pattern))
    found: dict[str, list[Path]] = {}
    for _, name, path in sorted((int(n), name, p) for name, _, n, p in parts if n.isdecimal()):
        found.setdefault(name, []).append(path)
    return found
