"""Provide the libraries of leaklab's extras where only the pytest plugin is installed."""

import sys
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from leaklab.errors import LeaklabError


def provide_cli() -> None:
    """Fetch the `cli` extra to the cache, so that it need not agree with what is installed."""
    if not _has_unmet_requirements("cli"):
        return
    from leaklab.environments.tools import tool_folder

    notice = "installing leaklab's own libraries to its cache, once"
    try:
        folder = tool_folder("cli", Path(sys.executable), lambda: print(notice, file=sys.stderr))
    except LeaklabError as error:
        raise LeaklabError(f"{error}\n{_missing_extra_message('cli')}") from None
    sys.path.insert(0, str(folder))
    # What was imported to get here must not be mixed with the folder's own.
    for name in [name for name in sys.modules if name.partition(".")[0] == "packaging"]:
        del sys.modules[name]


def require_workflow() -> None:
    """Raise unless the `workflow` extra is installed, which Snakemake's own processes need."""
    if _has_unmet_requirements("cli") or _has_unmet_requirements("workflow"):
        raise LeaklabError(_missing_extra_message("workflow"))


def _missing_extra_message(extra: str) -> str:
    return f"This needs leaklab's {extra} extra. Install it: pip install 'leaklab[{extra}]'"


def _requirements(extra: str) -> list[Requirement]:
    try:
        listed = map(Requirement, metadata.requires("leaklab") or ())
    except metadata.PackageNotFoundError:  # a source tree on the path
        return []
    return [r for r in listed if r.marker and r.marker.evaluate({"extra": extra})]


def _has_unmet_requirements(extra: str) -> bool:
    try:
        return not all(
            wanted.specifier.contains(metadata.version(wanted.name), prereleases=True)
            for wanted in _requirements(extra)
        )
    except metadata.PackageNotFoundError:
        return True
