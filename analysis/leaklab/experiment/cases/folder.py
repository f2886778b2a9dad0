"""Load one case folder, and check that its parts agree with each other."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from leaklab.counters import EVERY_STEP_UP_TO
from leaklab.errors import InputError
from leaklab.experiment.cases.documents import Document, Key, Problem, suggestion
from leaklab.experiment.cases.fields import TargetName
from leaklab.experiment.cases.model import Case, EnvironmentsFile
from leaklab.files import hash_file, hash_files, hash_value, is_compiled_source

CASE_FILE_NAMES = ("case.yaml", "case.yml")
LOCKS_FOLDER = "locks"
WHEELS_FOLDER = "wheels"
NOT_FOR_RUNS = (*CASE_FILE_NAMES, LOCKS_FOLDER, WHEELS_FOLDER, "reports", "leaklab.yaml")
SHARED_FOLDER = "_shared"
"""Lies beside cases, which may link to its files."""
# Every run hashes and copies the folder; `prepare` is the place for large inputs.
MAX_FOLDER_BYTES = 64 * 2**20
MAX_FOLDER_FILES = 1000


@dataclass(frozen=True)
class CaseFolder:
    name: str
    path: Path
    case: Case
    files: tuple[Path, ...]
    """Everything that a run can read."""
    files_sha256: str
    warnings: tuple[str, ...] = ()
    added_files: Mapping[str, Path] = field(default_factory=dict)
    """Patches and scripts that lie elsewhere, by their names. Only an arm that names one has it."""

    def on(self, target: TargetName) -> "CaseFolder":
        """Return the folder with its case as it is on that target."""
        return replace(self, case=self.case.on(target))

    def path_of(self, name: str) -> Path:
        """Return where a file lies that the case names."""
        return self.added_files.get(name, self.path / name)

    def sha256_with(self, names: Sequence[object]) -> str:
        """Hash the folder's files, and the added files that are among these names."""
        added = [[n, hash_file(path)] for n, path in self.added_files.items() if n in names]
        return hash_value([self.files_sha256, added]) if added else self.files_sha256

    def lock_path(self, environment: str) -> Path:
        """Return the file of an environment's lock."""
        return self.path / LOCKS_FOLDER / f"{environment}.json"


def case_file_in(folder: Path) -> Path | None:
    """Return a folder's case.yaml in any of its spellings, or None."""
    if not folder.is_dir():
        return None
    found = (path for path in sorted(folder.iterdir()) if path.name.lower() in CASE_FILE_NAMES)
    return next(found, None)


def name_of(folder: Path) -> str:
    """Return the folder's name in a form that is safe in links and file names."""
    return re.sub(r"[\W_]+", "-", folder.resolve().name.lower()).strip("-") or "case"


def load_folder(path: Path) -> CaseFolder:
    """Read and check a case, or raise InputError with all of its problems."""
    case_file = case_file_in(path)
    if case_file is None:
        raise InputError(f"{path}: has no case.yaml. Name a case's folder, or a folder of cases.")
    document = Document(case_file)
    files = _with_environments_file(document, _files_for_runs(path))
    case = document.validate(Case)
    problems = [*_wrong_names(case), *_wrong_question(case), *_wrong_scripts(case, path, files)]
    problems += [*_wrong_environments(case, path), *_wrong_patches(case), *_wrong_extras(case)]
    problems += [*_wrong_targets(case), *_wrong_arm_targets(case), *_wrong_ranking(case)]
    if not problems:
        for moved in map(case.on, case.targets):
            problems += [*_wrong_environments(moved, path), *_wrong_patches(moved)]
    if problems:
        raise document.refusal(problems)
    sha256 = hash_files(path, files)
    return CaseFolder(name_of(path), path, case, files, sha256, warnings=(*document.warnings,))


def _with_environments_file(document: Document, files: tuple[Path, ...]) -> tuple[Path, ...]:
    """Put its environments before the case's own. Returns the files that are left for runs."""
    name, own = document.data.get("environments_file"), document.data.get("environments") or {}
    if not (isinstance(name, str) and isinstance(own, dict)):
        return files
    path = document.path.parent / name.strip()
    if path not in files:
        cause = f"{name!r} is not a file in the case's folder; add it or correct the name"
        raise document.refusal([(("environments_file",), cause)])
    shared = Document(path).validate(EnvironmentsFile).environments
    if twice := sorted(shared.keys() & own.keys()):
        raise document.refusal([(("environments", twice[0]), f"is in {name} too; remove one")])
    document.data["environments"] = shared | own
    return tuple(file for file in files if file != path)


def _files_for_runs(folder: Path) -> tuple[Path, ...]:
    files: list[Path] = []
    size_bytes = 0
    pending = [path for path in folder.iterdir() if path.name.lower() not in NOT_FOR_RUNS]
    while pending:
        path = pending.pop()
        if path.name.startswith(".") or path.name == "__pycache__":
            continue
        is_shared = path.is_file() and not _leaves(path, folder.resolve().parent / SHARED_FOLDER)
        if _leaves(path, folder) and not is_shared:
            raise InputError(
                f"{path}: is a link that leaves the case's folder. "
                f"Put a copy there, or link to a file in ../{SHARED_FOLDER}."
            )
        if path.is_dir() and not path.is_symlink():
            pending.extend(path.iterdir())
        elif path.is_file():
            files.append(path)
            size_bytes += path.stat().st_size
        if len(files) > MAX_FOLDER_FILES or size_bytes > MAX_FOLDER_BYTES:
            raise InputError(
                f"{folder}: holds over {MAX_FOLDER_FILES} files or {MAX_FOLDER_BYTES >> 20} MiB. "
                "Give the case a folder of its own, and make large inputs in a prepare script."
            )
    return tuple(sorted(files))


def _leaves(path: Path, folder: Path) -> bool:
    return not Path(os.path.realpath(path)).is_relative_to(folder.resolve())


def _unknown(key: Key, name: str, kind: str, known: Mapping[str, object]) -> Iterator[Problem]:
    if name not in known:
        yield key, f"there is no {kind} {name!r}; {suggestion(name, known)}"


def _wrong_caches(case: Case) -> Iterator[Problem]:
    for name, cache in case.caches.items():
        if case.question != "growth":
            yield ("caches", name), "is for the question growth; remove it"
        for arm in cache.arms:
            yield from _unknown(("caches", name, "arms"), arm, "arm", case.arms)


def _wrong_ranking(case: Case) -> Iterator[Problem]:
    for arm in case.ranking.arms if case.ranking else ():
        yield from _unknown(("ranking", "arms"), arm, "arm", case.arms)
    if case.ranking and case.question == "growth":
        for name in (name for name, scale in case.scales.items() if scale.steps is None):
            yield ("scales", name, "steps"), "is missing; ranked arms must make the same steps"


def _wrong_names(case: Case) -> Iterator[Problem]:
    for name, arm in case.arms.items():
        key = ("arms", name, "environment")
        if arm.environment:
            yield from _unknown(key, arm.environment, "environment", case.environments)
        elif len(case.own_environments) > 1:
            yield key, f"is missing; choose from {', '.join(case.own_environments)}"
    yield from _wrong_caches(case)
    for name, comparison in case.comparisons.items():
        yield from _unknown(("comparisons", name, "before"), comparison.before, "arm", case.arms)
        yield from _unknown(("comparisons", name, "after"), comparison.after, "arm", case.arms)
        if comparison.before == comparison.after:
            yield ("comparisons", name), "compares an arm with itself; name two arms"
        if case.budget and case.budget.reference in (comparison.before, comparison.after):
            yield ("budget", "reference"), "would be judged by its own peak; add an arm for it"
    if case.newest and case.newest.package:
        yield from _unknown(("newest", "arm"), case.newest.arm, "arm", case.arms)
    for index, figure in enumerate(case.reported):
        yield from _unknown(("reported", index, "arm"), figure.arm, "arm", case.arms)
    if case.budget:
        yield from _unknown(("budget", "reference"), case.budget.reference, "arm", case.arms)


def _wrong_extras(case: Case) -> Iterator[Problem]:
    named: dict[Key, str | None] = {("arms", n, "extra"): arm.extra for n, arm in case.arms.items()}
    named |= {("targets", name, "extra"): target.extra for name, target in case.targets.items()}
    named |= {("environments", name, "extra"): e.extra for name, e in case.environments.items()}
    for key, extra in named.items():
        if extra and not case.extras:
            yield key, f"there is no extra {extra!r}; add it to `extras`, with its reason"
        elif extra:
            yield from _unknown(key, extra, "extra", case.extras)
        if extra and case.budget and key[:2] == ("arms", case.budget.reference):
            yield key, "would leave the other arms with no budget; remove it"
    for name in case.extras:
        if name not in named.values():
            cause = "turns nothing off; name it as an `extra`, or remove it"
            yield ("extras", name), cause


def _wrong_arm_targets(case: Case) -> Iterator[Problem]:
    needed = [*case.compared_arms, *([case.budget.reference] if case.budget else [])]
    needed += case.ranking.arms if case.ranking else ()
    for name, arm in case.arms.items():
        key = ("arms", name, "targets")
        if arm.targets and name in needed:
            yield key, "would leave a comparison without this arm; remove it"
        for target in arm.targets:
            yield from _unknown(key, target, "target", {str(one): None for one in case.targets})


def _wrong_targets(case: Case) -> Iterator[Problem]:
    for name, target in case.targets.items():
        key = ("targets", name, "environments")
        for environment in (*target.environments, *target.environments.values()):
            yield from _unknown(key, environment, "environment", case.environments)
        if target.environments.keys() & target.environments.values():
            yield key, "replaces an environment that is itself a replacement; name each once"
        key = ("targets", name, "without_gpu")
        for arm in target.without_gpu:
            yield from _unknown(key, arm, "arm", case.arms)
        if target.without_gpu and name != "cuda":
            yield key, "belongs to the cuda target; remove it"
        elif target.without_gpu and case.budget and case.budget.reference not in target.without_gpu:
            yield key, f"would leave these arms with no budget; add {case.budget.reference}"


def _wrong_question(case: Case) -> Iterator[Problem]:
    allowances: dict[Key, object] = {
        ("scales", name, "allowance"): one.allowance for name, one in case.scales.items()
    }
    has_allowance = case.question == "retention" and (case.phase or any(allowances.values()))
    for key, value in {("phase",): case.phase, **allowances}.items():
        if value is None and has_allowance:
            yield key, "is missing; retention at a phase needs both a phase and an allowance"
        elif value is not None and case.question != "retention":
            yield key, "belongs to a retention question; remove it"
    if case.question == "budget" and not case.budget:
        yield ("budget",), "is missing; a budget question needs it"
    elif case.budget and case.question != "budget":
        yield ("budget",), "belongs to a budget question; remove it"
    if not (has_allowance or case.budget):
        return
    counts = {("scales", name): scale.steps for name, scale in case.scales.items()}
    for place, steps in (counts | {("arms", n): arm.steps for n, arm in case.arms.items()}).items():
        if steps is None and place[0] == "scales":
            yield (*place, "steps"), f"is missing; a {case.question} question needs it"
        if (steps or 0) > EVERY_STEP_UP_TO:
            yield (*place, "steps"), f"a {case.question} question takes up to {EVERY_STEP_UP_TO:,}"


def _wrong_environments(case: Case, folder: Path) -> Iterator[Problem]:
    for name, environment in case.environments.items():
        key = ("environments", name)
        if not environment.has_python and (case.prepare or not case.command):
            yield (*key, "python"), "is missing; the case's scripts need it"
        users = [arm for arm in case.arms if case.environment_of(arm) == name]
        if environment.go and not all(map(case.build_of, users)):
            yield (*key, "go"), "is only used by a build; add `build`"
        if environment.go and any((folder / own).exists() for own in ("go.mod", "vendor")):
            yield (*key, "go"), "takes the place of go.mod and vendor/; remove those or this"
        for wheel in environment.wheels:
            path = folder / WHEELS_FOLDER / wheel
            plain = not Path(wheel).is_absolute() and ".." not in Path(wheel).parts
            if not (plain and path.is_file()) or _leaves(path, folder):
                cause = f"{wheel!r} is not a file in {WHEELS_FOLDER}/; add it or correct the name"
                yield (*key, "wheels"), cause


def _wrong_patches(case: Case) -> Iterator[Problem]:
    for name, arm in case.arms.items():
        environment = case.environments.get(case.environment_of(name))
        if environment is None:
            continue
        modules = dict.fromkeys(environment.go_paths)
        for index, patch in enumerate(arm.patches):
            key = ("arms", name, "patches", index)
            if isinstance(patch, str):
                continue
            importable = environment.has_python and patch.package.replace("-", "_").isidentifier()
            if modules and not importable:
                yield from _unknown((*key, "package"), patch.package, "Go module", modules)
            elif not importable:
                cause = "is no top-level Python package, and no Go module of the arm's environment"
                yield (*key, "package"), f"{cause}; give the name that it is imported by"
            if is_compiled_source(patch.file) and not (
                case.build_of(name) or environment.patch_build
            ):
                yield (*key, "file"), "has no effect until it is compiled; give the arm a `build`"


def _wrong_scripts(case: Case, folder: Path, files: tuple[Path, ...]) -> Iterator[Problem]:
    scripts: dict[Key, str | None] = {("prepare",): case.prepare}
    for name, arm in case.arms.items():
        named = {at: patch for at, patch in enumerate(arm.patches) if isinstance(patch, str)}
        scripts |= {("arms", name, "patches", at): patch for at, patch in named.items()}
    runs_whole = case.question == "peak" and not any(one.steps for one in case.scales.values())
    if case.command and not (case.sampling or runs_whole):
        yield ("sampling",), "is missing; a command needs protocol, match, every, request or client"
    for name, arm in case.arms.items():
        if not case.command:
            scripts[("arms", name, "script") if arm.script else ("script",)] = case.script_of(name)
    for key, script in scripts.items():
        if script and (Path(script).is_absolute() or folder / script not in files):
            yield key, f"{script!r} is not a file in the case's folder; add it or correct the name"
