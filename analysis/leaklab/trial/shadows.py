"""Refuse to compare two versions of a package that the script would import from elsewhere."""

from collections.abc import Sequence
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from leaklab.environments.sources import Source
from leaklab.errors import InputError

# Some wheels ship these by accident, and every project has its own.
_NOT_THE_PACKAGE = ("test", "tests", "docs", "examples", "benchmarks", "scripts", "setup")


def refuse_shadowing(script: Path, python: Path, compared: Sequence[Source]) -> None:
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
            for shadow in (folder / f"{module}.py", folder / module / "__init__.py"):
                if shadow.is_file():
                    raise InputError(
                        f"{shadow.relative_to(folder)} lies beside {script.name}, so both arms "
                        f"would import it in place of the installed {module}. "
                        "Move the script to another folder."
                    )
