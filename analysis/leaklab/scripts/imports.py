"""What a script imports from its own folder."""

import ast
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib.metadata import Distribution, distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from leaklab.environments.sources import is_project
from leaklab.environments.wheels import Package
from leaklab.errors import InputError
from leaklab.measure.inside.script.sources import source_of
from leaklab.measure.process.program import Reproduction

# Some wheels ship these by accident, and every project has its own.
_NOT_THE_PACKAGE = ("test", "tests", "docs", "examples", "benchmarks", "scripts", "setup")


def local_imports(script: Path, installed: Collection[str] = ()) -> list[Path]:
    """The script, and each module or package beside it that is imported from it, however far on."""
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
    with suppress(SyntaxError, ValueError):  # it may be written for a newer Python than ours
        return ast.walk(ast.parse(source_of(str(path))))
    return ()


def imports_of(path: Path) -> set[str]:
    names: set[str] = set()
    for node in nodes_of(path):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names.add(node.module)
    return {name.partition(".")[0] for name in names}


def installed_in(python: Path) -> list[Distribution]:
    sites = [str(path) for path in python.parents[1].glob("lib/python*/site-packages")]
    return [*distributions(path=sites)]


def local_copies(script: Path, python: Path, compared: Sequence[Package]) -> dict[str, Path]:
    """The modules of these packages that also lie beside the script, as in a project's root."""
    names, folder = {canonicalize_name(p.name) for p in compared}, script.resolve().parent
    copies: dict[str, Path] = {}
    for distribution in installed_in(python):
        if canonicalize_name(distribution.name) in names:
            lines = (distribution.read_text("RECORD") or "").splitlines()
            files = {line.partition(",")[0] for line in lines}
            modules = {file.split("/")[0].split(".")[0] for file in files}
            for module in sorted(modules - {"", *_NOT_THE_PACKAGE}):
                # A namespace package takes its parts from any folder of its name.
                marker = f"{module}/__init__.py"
                is_namespace = not {marker, f"{module}.py"} & files
                for local in (f"{module}.py", marker, *[module] * is_namespace):
                    if (folder / local).exists() and not is_project(folder / local):
                        copies.setdefault(module, Path(local))
    return copies


def must_prefer_installed(
    reproduction: Reproduction, python: Path, compared: Sequence[Package]
) -> bool:
    """A script's folder comes first on sys.path, where a copy would have both arms run one code.

    The probe can put the folder last, unless the script sets the path itself or runs without it.
    """
    script = reproduction.script
    if script is None or not (copies := local_copies(script, python, compared)):
        return False
    if script.stem in copies:
        raise InputError(f"{script.name}: has the name of the module under test. Rename it.")
    if not reproduction.is_probed or b"sys.path" in script.read_bytes():
        module, local = min(copies.items())
        raise InputError(
            f"{local} lies beside {script.name}, so both arms would import it in place of the "
            f"installed {module}. Move the script to another folder, and leave sys.path alone."
        )
    return True
