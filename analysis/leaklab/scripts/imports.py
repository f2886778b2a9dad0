"""Find what a script imports from its own folder, and what must come from its environment."""

import ast
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path, PurePosixPath

from packaging.utils import canonicalize_name

from leaklab.environments import installed_first
from leaklab.errors import InputError
from leaklab.files import write_atomically
from leaklab.probe.script.sources import source_of

_HOOK = "_leaklab_installed_first"
_START_HOOK = f"import {_HOOK}; {_HOOK}.activate()\n".encode()
# Some wheels ship these by accident, and every project has its own.
_NOT_THE_PACKAGE = ("test", "tests", "docs", "examples", "benchmarks", "scripts", "setup")


def local_imports(script: Path, installed: Collection[str] = ()) -> list[Path]:
    """List the script, and each file beside it that it imports, directly or not."""
    found, pending = {script}, [script]
    while pending:
        for name in imports_of(pending.pop()).difference(installed):
            module, package = script.parent / f"{name}.py", script.parent / name
            files = [module] if module.is_file() else []
            if (package / "__init__.py").is_file():
                files = [p for p in package.rglob("*") if p.is_file() and p.suffix != ".pyc"]
            pending += [path for path in files if path not in found and path.suffix == ".py"]
            found.update(files)
    return sorted(found)


def nodes_of(path: Path) -> Iterable[ast.AST]:
    """Return the syntax nodes of a script, or none if this Python cannot parse it."""
    with suppress(SyntaxError, ValueError):  # it may be written for a newer Python than ours
        return ast.walk(ast.parse(source_of(str(path))))
    return ()


def imports_of(path: Path) -> set[str]:
    """Return the top-level names that a script imports."""
    names: set[str] = set()
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def installed_in(python: Path) -> list[Distribution]:
    """List the distributions in an environment."""
    return [*distributions(path=[*map(str, _sites(python))])]


def versions_in(python: Path, names: Iterable[str]) -> dict[str, str]:
    """Return the versions of those of these distributions that an environment has."""
    versions = {canonicalize_name(one.name): one.version for one in installed_in(python)}
    return {name: versions[name] for name in map(canonicalize_name, names) if name in versions}


def _sites(python: Path) -> set[Path]:
    return {path.resolve() for path in python.parents[1].glob("lib/python*/site-packages")}


def modules_of(python: Path, names: Iterable[str]) -> tuple[str, ...]:
    """List the outermost modules and regular packages of these distributions."""
    wanted, modules = {*map(canonicalize_name, names)}, set()
    for distribution in installed_in(python):
        if canonicalize_name(distribution.name) in wanted:
            lines = (distribution.read_text("RECORD") or "").splitlines()
            files = {PurePosixPath(line.partition(",")[0]) for line in lines}
            for file in (file for file in files if file.suffix in (".py", ".so")):
                packages = (p for p in reversed(file.parents) if p / "__init__.py" in files)
                parts = next(packages, file.with_name(file.name.partition(".")[0] or "-")).parts
                if parts and all(map(str.isidentifier, parts)) and parts[0] not in _NOT_THE_PACKAGE:
                    modules.add(".".join(parts))
    return tuple(sorted(modules))


def prefer_installed(script: Path | None, python: Path, names: Iterable[str]) -> tuple[str, ...]:
    """Prepare the environment to import these distributions from itself. Return their modules."""
    modules = modules_of(python, names)
    if script and script.stem in modules:
        raise InputError(f"{script.name}: has the name of the module under test. Rename it.")
    source = Path(installed_first.__file__).read_bytes()
    for site in _sites(python) if modules else ():
        files = {site / f"{_HOOK}.py": source, site / f"{_HOOK}.pth": _START_HOOK}
        for path, content in files.items():
            if not (path.exists() and path.read_bytes() == content):
                write_atomically(path, content)
    return modules
