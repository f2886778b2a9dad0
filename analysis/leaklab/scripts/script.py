"""A script and its flags as a case in memory. All is refused here that can be before a run."""

import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path

from pydantic import Field, ValidationError

from leaklab.cases.documents import problems_of
from leaklab.cases.fields import Duration, Record, Size, Variables
from leaklab.cases.folder import CaseFolder
from leaklab.cases.model import Arm, Case, Comparison, Sampling, Scale
from leaklab.cases.quantities import DEFAULT_BUDGET_S
from leaklab.cases.recipes import Environment, Limits
from leaklab.engine.spec import RunSpec
from leaklab.environments import cache
from leaklab.environments.sources import Source, parse_source
from leaklab.errors import InputError
from leaklab.files import hash_file
from leaklab.measure.host import require_linux
from leaklab.measure.process.limits import default_limits
from leaklab.measure.process.program import Reproduction

DEFAULT_TICK_S = 0.1
MAX_SCRIPT_BYTES = 16 * 2**20


class Options(Record):
    """Named as the flags are."""

    budget: Duration = DEFAULT_BUDGET_S
    steps: int | None = Field(default=None, ge=1, le=10**12)
    memory: Size | None = None
    timeout: Duration | None = None
    env: Variables = Field(default_factory=dict)
    sampling: Sampling | None = None


@dataclass(frozen=True)
class Script:
    reproduction: Reproduction
    name: str
    python: str | None
    specs: Mapping[str, tuple[str, ...]]
    """What was typed for --with, --before and --after."""
    options: Options

    def sources(self, *flags: str) -> list[Source]:
        return [parse_source(spec) for flag in flags for spec in self.specs.get(flag, ())]

    @cached_property
    def folder(self) -> CaseFolder:
        """Not validated as a case file is: it may have one arm, and has no prose or locks."""
        options, script, words = self.options, self.reproduction.script, self.reproduction.arguments
        limits = default_limits(options.budget, options.memory, options.timeout)
        compares = "before" in self.specs
        case = Case.model_construct(  # type: ignore[call-arg]
            question="growth",
            script=str(script),
            command=() if script else words,
            arguments=words if script else (),
            sampling=options.sampling,
            environments={"main": Environment.model_construct(variables=options.env)},
            arms=dict.fromkeys(("before", "after") if compares else ("check",), Arm()),
            comparisons={"fix": Comparison(evidence="released")} if compares else {},
            scales={
                "quick": Scale.model_construct(steps=options.steps, time_budget=options.budget)
            },
            limits=Limits(**asdict(limits)),
        )
        sha256 = hash_file(script) if script else ""
        return CaseFolder(self.name, Path.cwd(), case, (), sha256, in_memory=True)

    def spec(self, arm: str, python: Path, repeat: int = 1) -> RunSpec:
        isolated = any(self.specs.values()) or python.is_relative_to(cache.cache_root())
        return RunSpec(self.folder, "llvm", "quick", arm, repeat, python, isolated=isolated)


def make_script(
    script: str | os.PathLike[str] | None,
    arguments: Sequence[str],
    python: str | os.PathLike[str] | None,
    specs: Mapping[str, Sequence[str]],
    options: Mapping[str, object],
) -> Script:
    """Without a script, the arguments are a command. An option that is None has its default."""
    require_linux()
    if ("before" in specs) != ("after" in specs):
        raise InputError("Give both --before and --after, or name one version with --with.")
    given = {
        name: value for name, value in options.items() if value is not None and value is not False
    }
    sampling = {name: given.pop(name) for name in ("protocol", "match", "every") if name in given}
    path = None if script is None else _readable(Path(script).expanduser())
    if path and not _is_python(path):
        arguments, path = [str(path.absolute()), *arguments], None
    if path is None:
        arguments = _command(arguments, own_path=python is not None or any(specs.values()))
        sampling = sampling or {"every": DEFAULT_TICK_S}
    try:
        checked = Options.model_validate(given | {"sampling": sampling or None})
    except ValidationError as error:
        lines = (
            f"--{'/--'.join(sampling) if key[0] == 'sampling' else key[0]}: {cause}"
            for key, cause in problems_of(error, Options)
        )
        raise InputError("\n".join(lines)) from None
    made = Script(
        Reproduction(path.absolute() if path else None, tuple(arguments), checked.sampling),
        (path or Path(arguments[0])).name,
        None if python is None else os.fspath(python),
        {flag: tuple(typed) for flag, typed in specs.items()},
        checked,
    )
    made.sources(*specs)
    return made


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
    if path.stat().st_size > MAX_SCRIPT_BYTES:
        raise InputError(f"{path}: is over {MAX_SCRIPT_BYTES >> 20} MiB. Name the script itself.")
    return True


def _command(words: Sequence[str], *, own_path: bool) -> Sequence[str]:
    """With an environment of its own, a bare name may be a program that is not installed yet."""
    if not words:
        raise InputError("Name a script, or give a command after --.")
    if not shutil.which(words[0]) and ("/" in words[0] or not own_path):
        raise InputError(f"{words[0]}: is not a program that can be run. Check its path and mode.")
    return words
