"""Pin the environments of cases by version and hash."""

import argparse
import sys
from contextlib import suppress

from leaklab.errors import InputError, LeaklabError
from leaklab.flags import add_flags


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab lock`."""
    cases = "a name, tag or folder (default: all)"
    parser.add_argument("cases", nargs="*", metavar="CASE", help=cases)
    add_flags(parser, {"--update": "also solve locks that still fit"})
    add_flags(parser, {"--newest": "move each case's newest arm on to the newest release"})


def execute(arguments: argparse.Namespace) -> int:
    """Solve each environment whose lock is missing or out of date, and write the lock."""
    from leaklab.environments import cache
    from leaklab.environments.build import solve, with_newer_release
    from leaklab.environments.lockfile import Lock, read_lock, requested_by, wheels_of, write_lock
    from leaklab.experiment.cases.archive import ALL, load_cases, warnings_of
    from leaklab.units import counted

    solved: dict[object, Lock] = {}
    folders = load_cases(arguments.cases or [ALL])
    sys.stderr.write(warnings_of(folders))
    for folder in folders:
        if folder.case.retired:
            print(f"{folder.name}: is retired, and keeps its locks")
            continue
        case = folder.case
        moving = case.moving_arm and case.environment_of(case.moving_arm)
        for name, environment in case.environments.items():
            print(f"{folder.name} {name}: ", end="", flush=True)
            if environment.interpreter:
                print("is an interpreter of yours, and needs no lock")
                continue
            with suppress(InputError):
                again = arguments.update or (arguments.newest and name == moving)
                if not again and read_lock(folder, name):
                    print("up to date")
                    continue
            print("solving", flush=True)
            request = (requested_by(environment), wheels_of(environment, folder.path))
            try:
                with cache.in_use():
                    lock = solved[request] = solved.get(request) or solve(environment, folder.path)
                if name == moving and case.newest and case.newest.package:
                    lock = with_newer_release(lock, case.newest.package)
            except LeaklabError as error:
                raise LeaklabError(f"{folder.path}: environments.{name}: {error}") from None
            path = folder.lock_path(name)
            write_lock(path, lock)
            print(f"  {counted(len(lock.packages), 'package')} in {path}")
            if lock.newer:
                print(f"  Release {lock.newer} does not fit in; a later Python may take it.")
    return 0
