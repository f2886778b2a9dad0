"""Install conda packages, as a process of its own: py-rattler can wait for a server for ever.

Standard input has the prefix, the cache, the channel's address and the lock's packages, as JSON.
"""

import asyncio
import json
import os
import sys
from typing import Any

import rattler
from rattler.networking import Client


def _record(package: Any, channel: str) -> rattler.RepoDataRecord:
    name, version, build, subdir = (package[k] for k in ("name", "version", "build", "subdir"))
    file_name = f"{name}-{version}-{build}.{package['archive']}"
    record = rattler.PackageRecord(
        name,
        version,
        rattler.BuildString(build),
        0,
        subdir,
        noarch=package["noarch"],
        sha256=bytes.fromhex(package["sha256"]),
        python_site_packages_path=package["site_packages"],
    )
    return rattler.RepoDataRecord(record, file_name, f"{channel}/{subdir}/{file_name}", channel)


def main() -> int:
    """Install what standard input asks for, and return the exit code."""
    prefix, cache, channel, packages = json.load(sys.stdin)
    try:
        client = Client.from_config(rattler.Config.load_from_default_locations("leaklab"))
        records = [_record(package, channel) for package in packages]
        asyncio.run(
            rattler.install(records, prefix, cache_dir=cache, client=client, show_progress=False)
        )
    except Exception as error:  # rattler's errors have no common base
        print(error, file=sys.stderr, flush=True)
        return 1
    return 0


if __name__ == "__main__":
    os._exit(main())  # Python aborts if it exits while rattler's threads are at work
