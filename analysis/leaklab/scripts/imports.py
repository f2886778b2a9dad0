"""What a script imports from its own folder."""

import ast
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaklab.environments.sources import Source
from leaklab.errors import InputError
from leaklab.measure.inside.sources import source_of

# Some wheels ship these by accident, and every project has its own.
_NOT_THE_PACKAGE = ("test", "tests", "docs", "examples", "benchmarks", "scripts", "setup")


def local_imports(script: Path) -> list[Path]:
    """The script, and each module or package beside it that is imported from it, however far on."""
    found, pending = {script}, [script]
    while pending:
        for name in imports_of(pending.pop()):
            module, package = script.parent / f"{name}.py", script.parent / name
            files = [module] if module.is_file() else []
            if (package / "__init__.py").is_file():
                files = [p for p in package.rglob("*") if p.is_file() and p.suffix != ".pyc"]
            pending += [path for path in files if path not in found and path.suffix == ".py"]
            found.update(files)
    return sorted(found)


def imports_of(path: Path) -> set[str]:
    names: set[str] = set()
    with suppress(SyntaxError, ValueError):  # it may be written for a newer Python than ours
        for node in ast.walk(ast.parse(source_of(str(path)))):
            if isinstance(node, ast.Import):
                names.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module)
    return {name.partition(".")[0] for name in names}


def refuse_local_copy(script: Path, python: Path, compared: Sequence[Source]) -> None:
    """A script's folder comes first on sys.path, so both arms would run the same code."""
    names = {canonicalize_name(s.name) for s in compared if isinstance(s, Requirement)}
    sites = [str(path) for path in python.parents[1].glob("lib/python*/site-packages")]
    folder = script.resolve().parent
    for distribution in distributions(path=sites):
        from_a_file = distribution.read_text("direct_url.json") is not None
        if not from_a_file and canonicalize_name(distribution.name) not in names:
            continue
        record = distribution.read_text("RECORD") or ""
        modules = {
            line.partition(",")[0].split("/")[0].split(".")[0] for line in record.splitlines()
        }
        for module in sorted(modules - {"", *_NOT_THE_PACKAGE}):
            for local in (folder / f"{module}.py", folder / module / "__init__.py"):
                if local.is_file():
                    raise InputError(
                        f"{local.relative_to(folder)} lies beside {script.name}, so both arms "
                        f"would import it in place of the installed {module}. "
                        "Move the script to another folder."
                    )
