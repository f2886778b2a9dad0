"""Describe a script and its flags, and refuse all that can be refused before a run."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from pydantic import Field, ValidationError

from leaklab.environments import cache
from leaklab.environments.installed_first import INSTALLED_FIRST
from leaklab.environments.sources import Source
from leaklab.environments.wheels import Installable, Say, packages_of
from leaklab.errors import InputError, set_once
from leaklab.experiment.cases.documents import problems_of
from leaklab.experiment.cases.fields import Duration, Record, Size, Variables
from leaklab.experiment.cases.model import Sampling, step_wording_for
from leaklab.experiment.model import (
    DEFAULT_TIME_BUDGET_S,
    Arm,
    Comparison,
    Experiment,
    Metric,
    MetricKind,
    Package,
    Program,
    StoppingPolicy,
)
from leaklab.files import hash_file
from leaklab.masking import remember
from leaklab.runner.counters.host import require_linux
from leaklab.runner.process.endings import default_limits
from leaklab.runner.process.launch import Reproduction
from leaklab.runner.setup.workspace import Workspace
from leaklab.scripts.arms import ARMS, NODE_SCRIPTS, ArmSpec, flag_of, parse_arm_specs
from leaklab.scripts.imports import imports_of

DEFAULT_TICK_S = 0.1
_SAMPLING = ("protocol", "match", "every", "request", "client")
_TO_BE_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".rs", ".go", ".java")
MAX_SCRIPT_BYTES, MAX_NOTEBOOK_BYTES = 16 * 2**20, 128 * 2**20


class Options(Record):
    """Named as the flags are."""

    budget: Duration = DEFAULT_TIME_BUDGET_S
    steps: int | None = Field(default=None, ge=1, le=10**12)
    memory: Size | None = None
    timeout: Duration | None = None
    env: Variables = Field(default_factory=dict)
    sampling: Sampling | None = None
    loop: int | None = Field(default=None, ge=1)
    question: MetricKind = "growth"


@dataclass(frozen=True)
class Installed:
    """An arm's environment."""

    python: Path
    packages: Sequence[Installable] = ()
    """The packages that were asked for."""
    modules: tuple[str, ...] = ()
    """The modules under test, which no copy elsewhere may stand in for."""
    recorded: tuple[Package, ...] = ()

    @property
    def isolated(self) -> bool:
        return self.python.is_relative_to(cache.cache_root())

    @property
    def workspace(self) -> Workspace:
        return Workspace(Path.cwd(), self.python, isolated=self.isolated)


@dataclass(frozen=True)
class Script:
    reproduction: Reproduction
    name: str
    python: str | None
    specs: Mapping[str, tuple[str, ...]]
    """What was typed for --with, and for each arm."""
    arm_specs: Mapping[str, ArmSpec]
    options: Options
    has_own_view: bool = False
    """It is run more than once, and every run must start from the same files."""

    @property
    def arms(self) -> list[str]:
        return [name for name in self.arm_specs if name != "with"]

    def sources(self, *flags: str) -> list[Source]:
        """Return the packages that were typed for these flags."""
        specs = (self.arm_specs[flag] for flag in flags if flag in self.arm_specs)
        return [source for spec in specs for source in spec.sources]

    def spec_of(self, arm: str) -> ArmSpec:
        """Return what was typed for an arm, together with what both arms have."""
        both, own = self.arm_specs["with"], self.arm_specs.get(arm, ArmSpec())
        return ArmSpec(
            both.sources + own.sources,
            own.options | both.options,
            both.files + own.files,
            both.conda + own.conda,
            both.patches + own.patches,
            self.options.env | both.variables | own.variables,
            own.program,
            own.python or both.python or self.python,
        )

    def packages_of(self, arm: str, python: Path, say: Say) -> list[Installable]:
        """Return an arm's packages. Folders and commits are built for that Python."""
        return packages_of(self.sources("with"), self.sources(arm), python, say)

    def reproduction_of(self, arm: str) -> Reproduction:
        """Return what an arm runs, which is its own script if it names one."""
        program, own = self.spec_of(arm).program, self.reproduction
        if program is None:
            return own
        argv = own.arguments if own.script else own.arguments[1 + self.has_runner :]
        script, arguments = _program(program, argv)
        if (script is None) != (own.script is None):
            raise InputError(
                f"--{flag_of(arm)} {program.name}: only one arm is a Python script. Give two."
            )
        return replace(own, script=script, arguments=tuple(arguments))

    @property
    def files(self) -> list[Path]:
        """List the files that were named, which no output may replace."""
        named = (
            path for s in self.arm_specs.values() for path in (s.program, *s.patches, *s.files)
        )
        return [path for path in (self.reproduction.script, *named) if path]

    @property
    def texts(self) -> list[str]:
        """List all text that its runs are handed."""
        sampling = self.options.sampling
        load = filter(None, (sampling.client, sampling.request)) if sampling else ()
        values = (value for arm in self.arms for value in self.spec_of(arm).variables.values())
        return [*self.reproduction.arguments, *load, *values]

    @property
    def has_runner(self) -> bool:
        return self.reproduction.arguments[:1] == ("node",)

    @property
    def metric(self) -> Metric:
        return Metric(self.options.question, step_wording_for(self.options.sampling))

    def program_of(self, arm: str) -> Program:
        """Return the program that an arm runs, in the caller's folder."""
        options, reproduction = self.options, self.reproduction_of(arm)
        return Program(
            script=str(reproduction.script) if reproduction.script else None,
            arguments=reproduction.arguments,
            limits=default_limits(options.budget, options.memory, options.timeout),
            sampling=options.sampling,
            loop=options.loop,
            sha256=hash_file(reproduction.script) if reproduction.script else "",
            in_place=True,
            has_own_view=self.has_own_view,
            keeps_temporary_files=True,
        )

    def experiment(
        self, installed: Mapping[str, Installed], comparisons: Mapping[str, Comparison]
    ) -> Experiment:
        """Return the experiment whose arms have these names and environments."""
        arms = []
        for name, one in installed.items():
            variables = self.spec_of(name).variables
            variables["LEAKLAB_ARM"] = name if name in ARMS else "check"
            variables |= {INSTALLED_FIRST: " ".join(one.modules)} if one.modules else {}
            arms.append(Arm(name, variables, self.program_of(name), packages=one.recorded))
        stopping = StoppingPolicy(self.options.steps, self.options.budget)
        program = self.program_of("check")
        return Experiment(self.name, program, tuple(arms), self.metric, stopping, comparisons)


def make_script(
    script: str | os.PathLike[str] | None,
    arguments: Sequence[str],
    python: str | os.PathLike[str] | None,
    specs: Mapping[str, Sequence[str]],
    options: Mapping[str, object],
) -> Script:
    """Check a script and its flags. With no script, the arguments are a command."""
    require_linux()
    remember({}, arguments)
    remember({}, [text for typed in specs.values() for text in typed])
    remember({}, [str(options.get(name)) for name in ("client", "request")])
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    sampling = {name: given.pop(name) for name in _SAMPLING if name in given}
    repo = Path(str(given.pop("repo"))).expanduser() if "repo" in given else None
    if (repo and specs.keys() <= {"with"}) or specs.keys() & {*ARMS}:
        specs = dict.fromkeys(ARMS, ()) | dict(specs)
    near = [Path.cwd(), *([Path(script).expanduser().absolute().parent] if script else [])]
    arm_specs = parse_arm_specs(specs, repo, near)
    programs = [spec.program for name, spec in arm_specs.items() if name != "with"]
    if script is None and all(programs):
        script = programs[0]
    path, name = None, ""
    if script is not None:
        name = Path(script).name
        path, arguments = _program(_readable(Path(script).expanduser()), arguments)
    if path is None:
        own_path = python is not None or any(spec.has_packages for spec in arm_specs.values())
        arguments = _command(arguments, own_path=own_path)
        if not sampling and given.get("question", "growth") == "growth":
            sampling = {"every": DEFAULT_TICK_S}
    try:
        checked = Options.model_validate(given | {"sampling": sampling or None})
        for spec in arm_specs.values():
            Options(env=spec.variables)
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
        arm_specs,
        checked,
    )
    remember(checked.env)
    _refuse_two_values(made)
    _refuse_conflicts(made)
    return made


def _refuse_two_values(made: Script) -> None:
    both = made.arm_specs["with"]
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
    for word in (
        str(source) for source in made.sources(*made.arms) if isinstance(source, Requirement)
    ):
        # A mistyped script must not install a stranger's package of that name.
        if script and word.endswith(".py") and word[:-3].lower() not in imports_of(script):
            raise InputError(f"{word}: there is no such file. For a package, give its version too.")
    for arm in ("check", *made.arms):
        made.reproduction_of(arm)
        spec = made.spec_of(arm)
        if spec.patches and not spec.has_packages:
            raise InputError(
                f"{spec.patches[0].name}: a patch goes on a package. Name its release, as "
                f"in --{'before' if arm in ARMS else 'with'} name==1.2"
            )
        if spec.conda:
            spec.refuse_options("with packages from conda-forge")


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


def _command(argv: Sequence[str], *, own_path: bool) -> Sequence[str]:
    """With an environment of its own, a bare name may be a program that is not installed yet."""
    if not argv:
        raise InputError("Name a script, or give a command after --.")
    if not shutil.which(argv[0]) and ("/" in argv[0] or not own_path):
        raise InputError(f"{argv[0]}: is not a program that can be run. Check its path and mode.")
    return argv
