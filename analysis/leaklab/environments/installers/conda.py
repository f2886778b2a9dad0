"""Solve and install conda-forge packages with py-rattler."""

import asyncio
import json
import os
import sys
import threading
import time
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

import rattler
from rattler.networking import Client

from leaklab.environments.cache import cache_root, download_lock
from leaklab.environments.installers.process import ToolFailed, run_tool
from leaklab.environments.lockfile import CondaPackage
from leaklab.errors import InputError, LeaklabError
from leaklab.experiment.cases.documents import Document

# A lock is solved for a plain, older machine with no GPU, whichever machine solves it.
GLIBC_FLOOR = "2.28"
_BASELINE = {"__unix": "0", "__linux": "4.18", "__glibc": GLIBC_FLOOR}
_MOST_WAIT_S = 1
_INDEX_S = 300

Result = TypeVar("Result")


def platform() -> str:
    """Return this machine's conda platform, such as linux-64."""
    return str(rattler.Subdir.current())


def solve(
    specs: Sequence[str], cuda: str | None = None, held: Sequence[CondaPackage] = ()
) -> tuple[CondaPackage, ...]:
    """Solve the specs, and keep what can be kept of the `held` packages.

    Given a `cuda` version, solve for a machine that has such a driver.
    """
    machine = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in (_BASELINE | ({"__cuda": cuda} if cuda else {})).items()
    ]
    channel = _channel()
    gateway = rattler.Gateway(cache_dir=cache_root() / "downloads" / "repodata", client=_client())

    async def solved() -> list[rattler.RepoDataRecord]:
        pins = [f"{package.name} =={package.version} {package.build}" for package in held]
        found = await gateway.query(
            [channel], [rattler.Subdir.current(), "noarch"], pins, recursive=False
        )
        kept = [record for records in found for record in records]
        return await rattler.solve(
            [channel], [*specs], gateway=gateway, virtual_packages=machine, locked_packages=kept
        )

    try:
        records = _finish(solved())
    except Exception as error:  # rattler's errors have no common base
        raise LeaklabError(f"conda-forge cannot meet the request: {error}") from None
    return tuple(_locked(record) for record in sorted(records, key=lambda r: r.name.normalized))


def install(packages: Sequence[CondaPackage], prefix: Path) -> None:
    """Install exactly these packages into a prefix."""
    request = [str(prefix), str(cache_root() / "downloads" / "conda")]
    request.append(_channel().base_url.rstrip("/"))
    text = json.dumps([*request, [package.model_dump() for package in packages]])
    command = [sys.executable, "-P", "-m", "leaklab.environments.installers.conda_process"]
    # Our libraries may lie in the cache, where a new process would not look.
    variables = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    try:
        with download_lock("conda"):
            run_tool(command, text=text, variables=variables, may_stall=True)
    except ToolFailed as error:
        raise LeaklabError(f"The locked conda packages cannot be installed: {error}") from None


def _finish(work: Coroutine[Any, Any, Result]) -> Result:
    """Python aborts if it exits while rattler's thread is still handing over the result."""
    try:
        return asyncio.run(work)
    finally:
        end_s = time.monotonic() + _MOST_WAIT_S
        ours = {thread.ident for thread in threading.enumerate()}
        while sys._current_frames().keys() - ours and time.monotonic() < end_s:
            time.sleep(0.001)


def _client() -> Client:
    return Client.from_config(
        rattler.Config.load_from_default_locations("leaklab"), timeout=_INDEX_S
    )


def _channel() -> rattler.Channel:
    """conda-forge, at the mirror that the user has told conda about, if any."""
    alias = os.environ.get("CONDA_CHANNEL_ALIAS")
    condarc = Path(os.environ.get("CONDARC") or Path.home() / ".condarc")
    if not alias and condarc.is_file():
        alias = Document(condarc).data.get("channel_alias")
    if alias and "://" not in alias:
        raise InputError(f"conda's channel_alias {alias!r} is not a URL. Correct or unset it.")
    return rattler.Channel(f"{alias.rstrip('/')}/conda-forge" if alias else "conda-forge")


def _locked(record: rattler.RepoDataRecord) -> CondaPackage:
    if record.sha256 is None:
        raise LeaklabError(f"{record.file_name} has no published SHA-256. Ask for a newer build.")
    noarch = record.noarch
    return CondaPackage(
        name=record.name.normalized,
        version=str(record.version),
        build=str(record.build),
        subdir=record.subdir,
        archive="conda" if record.file_name.endswith(".conda") else "tar.bz2",
        noarch="python" if noarch.python else "generic" if noarch.generic else None,
        site_packages=record.python_site_packages_path,
        sha256=record.sha256.hex(),
    )
