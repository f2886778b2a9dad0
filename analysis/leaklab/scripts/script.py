"""A script and its flags as a case in memory. All is refused here that can be before a run."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from packaging.requirements import Requirement
from pydantic import Field, ValidationError

from leaklab.cases.documents import problems_of
from leaklab.cases.fields import Duration, Record, Size, Variables
from leaklab.cases.folder import CaseFolder
from leaklab.cases.model import Arm, Case, Comparison, Sampling, Scale
from leaklab.cases.quantities import DEFAULT_BUDGET_S
from leaklab.cases.recipes import Environment, Limits
from leaklab.engine.spec import RunSpec
from leaklab.environments import cache
from leaklab.environments.sources import Source
from leaklab.environments.wheels import Package, Say, packages_of
from leaklab.errors import InputError, set_once
from leaklab.files import hash_file
from leaklab.masking import remember
from leaklab.measure.host import require_linux
from leaklab.measure.process.limits import default_limits
from leaklab.measure.process.program import Reproduction
from leaklab.scripts.imports import imports_of
from leaklab.scripts.sides import ARMS, NODE_SCRIPTS, Side, parse_sides

DEFAULT_TICK_S = 0.1
# For a question other than growth, where a program has steps.
LEVEL_STEPS, LEVEL_REQUESTS = 3, 200
_SAMPLING = ("protocol", "match", "every", "request", "client")
_TO_BE_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".rs", ".go", ".java")
MAX_SCRIPT_BYTES, MAX_NOTEBOOK_BYTES = 16 * 2**20, 128 * 2**20


class Options(Record):
    """Named as the flags are."""

    budget: Duration = DEFAULT_BUDGET_S
    steps: int | None = Field(default=None, ge=1, le=10**12)
    memory: Size | None = None
    timeout: Duration | None = None
    env: Variables = Field(default_factory=dict)
    sampling: Sampling | None = None
    loop: int | None = Field(default=None, ge=1)
    question: Literal["growth", "peak", "retention"] = "growth"


@dataclass(frozen=True)
class Installed:
    """An arm's environment."""

    python: Path
    packages: Sequence[Package] = ()
    """Those that were asked for."""
    modules: tuple[str, ...] = ()
    """Those under test, which no copy elsewhere may stand in for."""


@dataclass(frozen=True)
class Script:
    reproduction: Reproduction
    name: str
    python: str | None
    specs: Mapping[str, tuple[str, ...]]
    """What was typed for --with, --before and --after."""
    sides: Mapping[str, Side]
    options: Options
    is_compared: bool = False
    """It is run more than once, and every run must start from the same files."""

    def sources(self, *flags: str) -> list[Source]:
        return [
            source for flag in flags if flag in self.sides for source in self.sides[flag].sources
        ]

    def side_of(self, arm: str) -> Side:
        """With what both arms have."""
        both, own = self.sides["with"], self.sides.get(arm, Side())
        return Side(
            both.sources + own.sources,
            own.options | both.options,
            both.files + own.files,
            both.conda + own.conda,
            both.patches + own.patches,
            self.options.env | both.variables | own.variables,
            own.program,
            own.python or both.python or self.python,
        )

    def packages_of(self, arm: str, python: Path, say: Say) -> list[Package]:
        """Folders and commits are built for that Python."""
        return packages_of(self.sources("with"), self.sources(arm), python, say)

    def reproduction_of(self, arm: str) -> Reproduction:
        program, own = self.side_of(arm).program, self.reproduction
        if program is None:
            return own
        words = own.arguments if own.script else own.arguments[1 + self.has_runner :]
        script, arguments = _program(program, words)
        if (script is None) != (own.script is None):
            raise InputError(f"--{arm} {program.name}: only one side is a Python script. Give two.")
        return replace(own, script=script, arguments=tuple(arguments))

    @property
    def files(self) -> list[Path]:
        """Those that were named, which no output may replace."""
        named = (path for s in self.sides.values() for path in (s.program, *s.patches, *s.files))
        return [path for path in (self.reproduction.script, *named) if path]

    @property
    def words(self) -> list[str]:
        """All text that its runs are handed."""
        sampling = self.options.sampling
        load = filter(None, (sampling.client, sampling.request)) if sampling else ()
        values = (value for arm in ARMS for value in self.side_of(arm).variables.values())
        return [*self.reproduction.arguments, *load, *values]

    @property
    def has_runner(self) -> bool:
        return self.reproduction.arguments[:1] == ("node",)

    @property
    def runs_whole(self) -> bool:
        options = self.options
        return options.question != "growth" and not (options.steps or options.sampling)

    @cached_property
    def folder(self) -> CaseFolder:
        """Not validated as a case file is: it may have one arm, and has no prose or locks."""
        options, script, words = self.options, self.reproduction.script, self.reproduction.arguments
        steps = options.steps
        if options.question != "growth":
            steps = steps or (LEVEL_REQUESTS if self.reproduction.is_served else LEVEL_STEPS)
        limits = default_limits(options.budget, options.memory, options.timeout)
        compares = "before" in self.specs
        case = Case.model_construct(  # type: ignore[call-arg]
            question="budget" if options.question == "peak" else options.question,
            script=str(script),
            command=() if script else words,
            arguments=words if script else (),
            sampling=options.sampling,
            loop=options.loop,
            environments={"main": Environment.model_construct()},
            arms={
                arm: Arm.model_construct(variables=self.side_of(arm).variables)
                for arm in (ARMS if compares else ("check",))
            },
            comparisons={"fix": Comparison(evidence="released")} if compares else {},
            scales={"quick": Scale.model_construct(steps=steps, time_budget=options.budget)},
            limits=Limits(**asdict(limits)),
        )
        sha256 = hash_file(script) if script else ""
        return CaseFolder(self.name, Path.cwd(), case, (), sha256, in_memory=True)

    def spec(self, arm: str, installed: Installed, repeat: int = 1) -> RunSpec:
        python = installed.python
        isolated = self.side_of(arm).has_packages or python.is_relative_to(cache.cache_root())
        folder = replace(self, reproduction=self.reproduction_of(arm)).folder
        return RunSpec(
            *(folder, "llvm", "quick", arm, repeat, python),
            isolated=isolated,
            whole=self.runs_whole,
            installed_first=installed.modules,
            is_compared=self.is_compared,
        )


def make_script(
    script: str | os.PathLike[str] | None,
    arguments: Sequence[str],
    python: str | os.PathLike[str] | None,
    specs: Mapping[str, Sequence[str]],
    options: Mapping[str, object],
) -> Script:
    """Without a script, the arguments are a command. An option that is None has its default."""
    require_linux()
    remember({}, arguments)
    remember({}, [text for typed in specs.values() for text in typed])
    remember({}, [str(options.get(name)) for name in ("client", "request")])
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    sampling = {name: given.pop(name) for name in _SAMPLING if name in given}
    repo = Path(str(given.pop("repo"))).expanduser() if "repo" in given else None
    if repo or "before" in specs or "after" in specs:
        specs = dict.fromkeys(ARMS, ()) | dict(specs)
    near = [Path.cwd(), *([Path(script).expanduser().absolute().parent] if script else [])]
    sides = parse_sides(specs, repo, near)
    if script is None and all(sides[arm].program for arm in ARMS):
        script = sides["before"].program
    path, name = None, ""
    if script is not None:
        name = Path(script).name
        path, arguments = _program(_readable(Path(script).expanduser()), arguments)
    if path is None:
        own_path = python is not None or any(side.has_packages for side in sides.values())
        arguments = _command(arguments, own_path=own_path)
        if not sampling and given.get("question", "growth") == "growth":
            sampling = {"every": DEFAULT_TICK_S}
    try:
        checked = Options.model_validate(given | {"sampling": sampling or None})
        for side in sides.values():
            Options(env=side.variables)
    except ValidationError as error:
        lines = (
            f"--{'/--'.join(sampling) if key[0] == 'sampling' else key[0]}: {cause}"
            for key, cause in problems_of(error, Options)
        )
        raise InputError("\n".join(lines)) from None
    made = Script(
        Reproduction(path, tuple(arguments), checked.sampling, checked.loop),
        name or Path(arguments[0]).name,
        None if python is None else os.fspath(python),
        {flag: tuple(typed) for flag, typed in specs.items()},
        sides,
        checked,
    )
    remember(checked.env)
    _refuse_two_values(made)
    _refuse_conflicts(made)
    return made


def _refuse_two_values(made: Script) -> None:
    both = made.sides["with"]
    for name, value in both.variables.items():
        set_once(dict(made.options.env), "--env with --with", name, value)
    if made.python and both.python not in (None, made.python):
        raise InputError("--python and --with name two Pythons. Keep one.")


def _refuse_conflicts(made: Script) -> None:
    options, sampling, script = made.options, made.options.sampling, made.reproduction.script
    if options.loop and (sampling or not script):
        raise InputError("--loop is for a Python script, and makes its steps. Give it alone.")
    if options.question != "growth" and sampling and (sampling.match or sampling.every):
        raise InputError("--question runs the program to its end. Leave out --every and --match.")
    needs_steps = options.question == "retention" or (options.question == "peak" and options.steps)
    if needs_steps and not (script or sampling):
        raise InputError(
            f"{made.name}: a command has no steps, and holds nothing once it has ended. "
            "Ask --question peak, or give it steps with --request, --client or --protocol."
        )
    for word in (str(source) for source in made.sources(*ARMS) if isinstance(source, Requirement)):
        # A mistyped script must not install a stranger's package of that name.
        if script and word.endswith(".py") and word[:-3].lower() not in imports_of(script):
            raise InputError(f"{word}: there is no such file. For a package, give its version too.")
    for arm in ("check", *ARMS):
        made.reproduction_of(arm)
        side = made.side_of(arm)
        if side.patches and (side.conda or not side.sources):
            raise InputError(
                f"{side.patches[0].name}: a patch goes on a package from pip, not conda. "
                "Name its release, as in --before name==1.2"
            )
        if side.conda:
            side.refuse_options("with packages from conda-forge")


def _program(path: Path, arguments: Sequence[str]) -> tuple[Path | None, Sequence[str]]:
    """A Python script and its arguments, or else a command."""
    if path.suffix.lower() in _TO_BE_COMPILED:
        raise InputError(f"{path}: is source code. Build it, with -g, and name the program.")
    if path.suffix.lower() in NODE_SCRIPTS:
        return None, ["node", str(path.absolute()), *arguments]
    if _is_python(path):
        return path.absolute(), arguments
    return None, [str(path.absolute()), *arguments]


def _readable(path: Path) -> Path:
    if path.is_dir():
        raise InputError(f"{path}: is a folder. Name a script, or use `leaklab run` for a case.")
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Check the path; a command goes after --.")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path}: cannot be read. Check its permissions.")
    return path


def _is_python(path: Path) -> bool:
    with path.open("rb") as stream:
        first = stream.readline(200)
    program = first.startswith(b"\x7fELF") or (first.startswith(b"#!") and b"python" not in first)
    if program and path.suffix.lower() != ".py":
        return False
    most = MAX_NOTEBOOK_BYTES if path.suffix.lower() == ".ipynb" else MAX_SCRIPT_BYTES
    if path.stat().st_size > most:
        raise InputError(f"{path}: is over {most >> 20} MiB. Name the script itself.")
    return True


def _command(words: Sequence[str], *, own_path: bool) -> Sequence[str]:
    """With an environment of its own, a bare name may be a program that is not installed yet."""
    if not words:
        raise InputError("Name a script, or give a command after --.")
    if not shutil.which(words[0]) and ("/" in words[0] or not own_path):
        raise InputError(f"{words[0]}: is not a program that can be run. Check its path and mode.")
    return words
