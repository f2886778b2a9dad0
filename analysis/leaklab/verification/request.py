"""Read what is to be verified against a case, and refuse all that can be refused before a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from pydantic import ValidationError

from leaklab.environments.git import Clone
from leaklab.environments.lockfile import read_lock
from leaklab.environments.patches import Diff
from leaklab.errors import InputError
from leaklab.experiment.cases.archive import load_cases
from leaklab.experiment.cases.documents import problems_of, suggestion
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.model import Arm, Case
from leaklab.masking import remember
from leaklab.scripts.arms import ArmSpec, parse_arm_spec


@dataclass(frozen=True)
class Change:
    """One of the case's arms, and what the user changes in it."""

    base: str
    spec: ArmSpec = field(default_factory=ArmSpec)
    go_modules: tuple[str, ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.spec == ArmSpec() and not self.go_modules

    @property
    def diffs(self) -> list[Diff]:
        return [*map(Diff.from_file, self.spec.patches)]


@dataclass(frozen=True)
class Request:
    folder: CaseFolder
    before: Change
    after: Change

    @property
    def files(self) -> list[Path]:
        """List the files that no output may replace."""
        specs = (self.before.spec, self.after.spec)
        named = (path for spec in specs for path in (spec.program, *spec.patches, *spec.files))
        return [*self.folder.files, *filter(None, named)]


def read_request(
    name: str, before: Sequence[str], after: Sequence[str], repo: Path | None
) -> Request:
    """The after arm is the before arm with the fix, unless it names another arm of the case."""
    remember({}, [*before, *after])
    folder, *others = load_cases([name])
    if others:
        names = ", ".join(one.name for one in (folder, *others)[:6])
        raise InputError(f"{name}: names several cases, such as {names}. Name one.")
    if folder.case.retired:
        raise InputError(f"{folder.name}: is retired. {folder.case.retired}")
    if not (after or repo):
        raise InputError(f"Name your fix with --after, or use `leaklab run {name}` for upstream's.")
    clone = Clone.at(repo) if repo else None
    after = after or [str(repo and repo.absolute())]
    was = _change(folder, "before", before, Change(folder.case.first_comparison.before), clone)
    now = _change(folder, "after", after, was, clone)
    if now == was:
        raise InputError(f"--after is the same as the before arm, {was.base}. Name the fix.")
    return Request(folder, was, now)


def _change(
    folder: CaseFolder, flag: str, words: Sequence[str], start: Change, clone: Clone | None
) -> Change:
    case = folder.case
    arms = [word for word in words if word.strip().lower() in case.arms]
    if len(arms) > 1:
        raise InputError(f"--{flag} names more than one arm of the case. Keep one.")
    start = Change(arms[0].strip().lower()) if arms else start
    paths = case.environments[case.environment_of(start.base)].go_paths
    modules = [word for word in words if "@" in word and word.partition("@")[0] in paths]
    rest = [word for word in words if word not in (*arms, *modules)]
    spec = parse_arm_spec(flag, rest, clone, [Path.cwd()])
    _check(folder, start.base, flag, spec)
    # A package or an interpreter takes the place of the before arm's. The rest adds up.
    kept = start.spec if not (spec.has_packages or spec.python) else ArmSpec()
    spec.sources, spec.conda = spec.sources or kept.sources, spec.conda or kept.conda
    spec.python, spec.patches = spec.python or kept.python, [*kept.patches, *spec.patches]
    spec.variables = start.spec.variables | spec.variables
    spec.program = spec.program or start.spec.program
    change = Change(start.base, spec, (*modules,) or start.go_modules)
    _ = change.diffs  # a file that is no diff is refused now
    return change


def _check(folder: CaseFolder, base: str, flag: str, spec: ArmSpec) -> None:
    case = folder.case
    spec.refuse_options("in a case")
    try:
        Arm(variables=spec.variables)
    except ValidationError as error:
        raise InputError(f"--{flag}: {next(iter(problems_of(error, Arm)))[1]}") from None
    if spec.program and (case.command or spec.program.suffix.lower() != ".py"):
        kind = "a command, which no script can replace" if case.command else "a .py file"
        raise InputError(f"--{flag} {spec.program.name}: the case's program is {kind}.")
    if (spec.python or spec.sources) and not case.takes_interpreter(base):
        raise InputError(
            f"--{flag}: the arm {base} is no Python program; "
            f"name a patch, a variable or one of its arms: {', '.join(case.arms)}."
        )
    for source in spec.sources:
        if isinstance(source, Requirement) and not (source.specifier or source.url):
            _require_locked(folder, case, base, flag, source.name)


def _require_locked(folder: CaseFolder, case: Case, base: str, flag: str, name: str) -> None:
    """A mistyped arm must not install a stranger's package of that name."""
    environment = case.environment_of(base)
    is_locked = not case.environments[environment].interpreter
    packages = read_lock(folder, environment).packages if is_locked else ()
    if canonicalize_name(name) not in {canonicalize_name(package.name) for package in packages}:
        raise InputError(
            f"--{flag} {name}: {folder.name} has no such arm; {suggestion(name, case.arms)} "
            "For a package, give its version too."
        )
