"""Parse what was typed for --with or for an arm: packages, commits, patches and more."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from leaklab.environments.git import Clone
from leaklab.environments.sources import Project, is_project, parse_source, project_at
from leaklab.errors import InputError, LeaklabError, set_once
from leaklab.probe.script.sources import MARKDOWN, NOTEBOOKS
from leaklab.scripts.requirement_files import Requirements, is_a_file_of_requirements

ARMS = ("before", "after")
SCRIPTS, NODE_SCRIPTS = (".py", *NOTEBOOKS, *MARKDOWN), (".js", ".mjs", ".cjs")
_VARIABLE = re.compile(r"([A-Z_][A-Z\d_]*)=(?!=)(.*)", re.DOTALL)
_PYTHON = re.compile(r"(?:conda-forge::)?python ?(?:==?|@)? ?(\d[\d.]*)", re.IGNORECASE)
_CONDA = re.compile(r"conda-forge::(.+)", re.IGNORECASE)
_MAY_BE_A_REF = re.compile(r"[^-./~=<>:][^=<>:\s]*")
# uv takes several in one word. A comma also stands between extras, and between versions.
_BETWEEN_REQUIREMENTS = re.compile(r",\s*(?=[A-Za-z])(?![^\[]*\])")


@dataclass
class ArmSpec(Requirements):
    conda: list[str] = field(default_factory=list)
    patches: list[Path] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    program: Path | None = None
    """In place of the script, or of the command's first word."""
    python: str | None = None

    @property
    def has_packages(self) -> bool:
        return bool(self.sources or self.conda)


def flag_of(name: str) -> str:
    """Return the flag that an arm's words were given to."""
    return name if name in ("with", *ARMS) else "arm"


def conda_name(spec: str) -> str:
    """Return the name in a conda match spec."""
    return re.split(r"[^\w.-]", spec.strip())[0].lower()


def parse_arm_specs(
    specs: Mapping[str, Sequence[str]], repo: Path | None, near: Sequence[Path]
) -> dict[str, ArmSpec]:
    """Parse --with and each arm. One that names something, but no package, has another's packages.

    `near` are folders in whose repositories a word may have been meant as a ref.
    """
    clone = Clone.at(repo) if repo else None
    arms = tuple(name for name in specs if flag_of(name) == "arm") or ARMS
    arm_specs = {
        n: parse_arm_spec(flag_of(n), specs.get(n, ()), clone, near) for n in ("with", *arms)
    }
    if clone and arms == ARMS:
        _fill_from(clone, arm_specs)
    named = [arm_specs[arm] for arm in arms if arm_specs[arm] != ArmSpec()]
    if len(named) == 1 and named[0].has_packages and arms == ARMS:
        raise InputError("Give both --before and --after, or name one version with --with.")
    if first := next((spec for spec in named if spec.has_packages), None):
        for spec in (spec for spec in named if not spec.has_packages):
            spec.sources, spec.conda, spec.options = first.sources, first.conda, first.options
    return arm_specs


def parse_arm_spec(
    flag: str, texts: Sequence[str], clone: Clone | None, near: Sequence[Path]
) -> ArmSpec:
    """Parse the words of one arm, or of --with."""
    spec = ArmSpec()
    for text in map(str.strip, texts):
        if clone and flag != "with" and (commit := _commit_named(text, clone)):
            spec.sources.append(commit)
        else:
            _add(spec, flag, text, clone, near)
    return spec


def _commit_named(text: str, clone: Clone) -> Project | None:
    ref, _, extras = text.removesuffix("]").partition("[")
    if not (_MAY_BE_A_REF.fullmatch(ref) and (commit := clone.find(ref))):
        return None
    return project_at(clone, commit, ref, extras)


def _fill_from(clone: Clone, arm_specs: Mapping[str, ArmSpec]) -> None:
    """Where they are not named, before is HEAD and after is the working tree."""
    before, after = (arm_specs[arm] for arm in ARMS)
    tree = parse_source(str(clone.folder.absolute()))
    is_named = before != ArmSpec() or after != ArmSpec()
    if is_named and not (before.has_packages or after.has_packages):
        arm_specs["with"].sources.append(tree)
        return
    if after == ArmSpec():
        after.sources.append(tree)
    if before == ArmSpec() and after.sources == [tree]:
        before.sources.append(project_at(clone, clone.commit("--before", "HEAD"), "HEAD"))


def _add(spec: ArmSpec, flag: str, text: str, clone: Clone | None, near: Sequence[Path]) -> None:
    path = Path(os.path.expanduser(text))  # noqa: PTH111 - never raises
    suffix = "" if "://" in text else path.suffix.lower()
    if text.startswith("-"):
        _add_option(spec, text)
    elif variable := _VARIABLE.fullmatch(text):
        set_once(spec.variables, f"--{flag}", variable[1], variable[2])
    elif (version := _PYTHON.fullmatch(text)) or ("/" in text and _is_python(path)):
        _only_one(spec.python, flag, "Python")
        spec.python = version[1] if version else text
    elif conda := _CONDA.fullmatch(text):
        spec.conda.append(conda[1])
    elif "::" in text and "/" not in text:
        raise InputError(f"--{flag} {text}: the only channel is conda-forge. Write that.")
    elif re.search(r"://.*\.(patch|diff|txt)$", text):
        raise InputError(f"--{flag} {text}: download it, and name the file.")
    elif suffix in (".patch", ".diff"):
        spec.patches.append(_existing(path, flag))
    elif flag != "with" and _is_a_program(text, path, suffix):
        _only_one(spec.program, flag, "script")
        spec.program = _existing(path, flag)
    elif is_a_file_of_requirements(text) and not path.is_dir():
        spec.read(path)
    else:
        _add_packages(spec, flag, text, clone, near)


def _add_option(spec: ArmSpec, text: str) -> None:
    try:
        spec.add(text)
    except ValueError as error:
        raise InputError(f"{text}: {error}. Correct it.") from None


def _add_packages(
    spec: ArmSpec, flag: str, text: str, clone: Clone | None, near: Sequence[Path]
) -> None:
    """A word that was meant as a ref must not install a stranger's package of that name."""
    word = text.partition("[")[0]
    if _MAY_BE_A_REF.fullmatch(word) and not os.path.isfile(word) and not is_project(Path(word)):  # noqa: PTH113
        package = f" For a package of that name, give its version, as in '{word}>=0'."
        package *= bool(re.fullmatch(r"[\w.-]+", word))
        if clone and flag != "with":
            raise InputError(clone.lacks(f"--{flag}", word) + package)
        for folder in dict.fromkeys([*near, *([clone.folder] if clone else [])]):
            if _has_ref(folder, word):
                place = os.path.relpath(folder)
                flags = "--arm" if flag == "arm" else "--before or --after"
                raise InputError(
                    f"--{flag} {word}: is a branch, tag or commit of the repository at {place}. "
                    f"To compare it, give it to {flags} with --repo {place}.{package}"
                )
    is_plain = not re.search(r"[/;]", text)
    spec.sources += map(parse_source, _BETWEEN_REQUIREMENTS.split(text) if is_plain else [text])


def _has_ref(folder: Path, word: str) -> bool:
    with suppress(LeaklabError):
        return Clone.at(folder).find(word) is not None
    return False


def _is_python(path: Path) -> bool:
    is_environment = os.path.exists(path / "bin/python")  # noqa: PTH110 - never raises
    return is_environment or bool(re.fullmatch(r"python[\d.]*", path.name) and path.is_file())


def _is_a_program(text: str, path: Path, suffix: str) -> bool:
    """A package's name may end in .py too."""
    is_file = os.path.isfile(path)  # noqa: PTH113 - never raises
    if suffix in (*SCRIPTS, *NODE_SCRIPTS):
        return is_file or (not path.is_dir() and ("/" in text or suffix != ".py"))
    is_data = suffix in (".whl", ".gz", ".zip", ".txt")
    return "/" in text and is_file and not is_data and os.access(path, os.X_OK)


def _existing(path: Path, flag: str) -> Path:
    if not path.is_file():
        raise InputError(f"--{flag} {path}: there is no such file. Check the path.")
    return path.absolute()


def _only_one(earlier: object, flag: str, what: str) -> None:
    if earlier:
        raise InputError(f"--{flag} names more than one {what}. Keep one.")
