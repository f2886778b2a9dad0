"""Resolve Go modules, and lay them out for a build, with the environment's own Go."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from leaklab.environments.cache import cache_root, download_lock
from leaklab.environments.installers.process import ToolFailed, run_tool
from leaklab.environments.lockfile import GoModule, Lock
from leaklab.errors import LeaklabError

_MAIN_MODULE = "repro"


def resolve(requests: Sequence[str], prefix: Path) -> tuple[GoModule, ...]:
    """Return the requested modules and all that they require, with their hashes."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        _go(prefix, folder, "mod", "init", _MAIN_MODULE)
        _go(prefix, folder, "get", *requests)
        _go(prefix, folder, "mod", "download", "all")
        listing = _go(prefix, folder, "list", "-m", "all")
        sums = {(path, version): h1 for path, version, h1 in map(str.split, _sum_lines(folder))}
    selected = {tuple(line.split()) for line in listing.splitlines()}
    modules = []
    for (path, file), go_mod_sum in sorted(sums.items()):
        if file.endswith("/go.mod"):
            version = file.removesuffix("/go.mod")
            own_sum = sums[path, version] if (path, version) in selected else None
            modules.append(GoModule(path=path, version=version, sum=own_sum, go_mod_sum=go_mod_sum))
    return tuple(modules)


def vendor(modules: Sequence[GoModule], prefix: Path, folder: Path) -> Path:
    """Make `folder` a module, and return the folder with its own copy of what it imports."""
    selected = [module for module in modules if module.sum]
    sums = [f"{m.path} {m.version} {m.sum}" for m in selected]
    sums += [f"{m.path} {m.version}/go.mod {m.go_mod_sum}" for m in modules]
    _go(prefix, folder, "mod", "init", _MAIN_MODULE)
    _go(prefix, folder, "mod", "edit", *(f"-require={m.path}@{m.version}" for m in selected))
    (folder / "go.sum").write_text("".join(f"{line}\n" for line in sums))
    _go(prefix, folder, "mod", "vendor")
    if unlocked := sorted({line.split()[0] for line in {*_sum_lines(folder)} - {*sums}}):
        raise LeaklabError(
            f"The program needs {', '.join(unlocked)}, which the lock does not have. "
            "Add it to the environment's `go`, and run `leaklab lock`."
        )
    return folder / "vendor"


def build_variables(lock: Lock) -> dict[str, str]:
    """Return the variables for a build from the vendored modules alone."""
    return _own_folders() | {
        "GOENV": "off",
        "GOPROXY": "off",
        # With no folder in Go's cache keys, a patched build compiles only what the patch touches.
        "GOFLAGS": "-mod=vendor -trimpath -buildvcs=false",
        # Go does not notice that C headers have changed, so environments share no objects.
        "GOCACHE": str(cache_root() / "downloads" / "go-objects" / lock.key),
    }


def _own_folders() -> dict[str, str]:
    home = cache_root() / "downloads" / "go"
    return {
        "GOPATH": str(home),
        "GOMODCACHE": str(home / "pkg" / "mod"),
        "GOCACHE": str(home / "cache"),
        "GOROOT": "",
        "GOTOOLCHAIN": "local",
        "GOWORK": "off",
        "GO111MODULE": "on",
    }


def _sum_lines(folder: Path) -> list[str]:
    return (folder / "go.sum").read_text().splitlines()


def _go(prefix: Path, folder: Path, *arguments: str) -> str:
    """It honours the user's proxy and checksum settings."""
    # Go's modules are read-only by default, and `leaklab clean` could not remove them.
    variables = os.environ | _own_folders() | {"GOFLAGS": "-modcacherw"}
    try:
        with download_lock("go"):
            go = prefix / "bin" / "go"
            return run_tool([go, *arguments], variables=variables, folder=folder, may_stall=True)
    except ToolFailed as error:
        command = " ".join(arguments[: 1 + (arguments[0] == "mod")])
        raise LeaklabError(
            f"go {command} failed:\n{error}\n"
            "Check the environment's `go` modules, the program's imports, and GOPROXY."
        ) from None
