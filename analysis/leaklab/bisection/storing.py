"""Store a bisection's runs so that only a search with the same inputs reuses them."""

import os
import uuid
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.wheels import LocalWheel, Say
from leaklab.files import hash_file, hash_value
from leaklab.scripts.imports import local_imports
from leaklab.scripts.script import Script
from leaklab.store.layout import is_our_output
from leaklab.store.runs import METHOD

MOST_FILES = 50_000
_SHELLS_OWN = ("_", "OLDPWD", "SHLVL")
_OUTPUT_SUFFIXES = (".html", ".md")


def folder_for(script: Script, python: Path, say: Say) -> Path:
    """Return the cache folder that is named by all that decides a run, except its point."""
    reproduction = script.reproduction
    files = local_imports(reproduction.script) if reproduction.script else []
    files += map(Path, filter(os.path.isfile, reproduction.arguments))
    shared = script.packages_of("check", python, say)
    files += [package.path for package in shared if isinstance(package, LocalWheel)]
    files += script.arm_specs["with"].files
    folders = {Path.cwd(), *([reproduction.script.resolve().parent] if reproduction.script else [])}
    inputs = [
        [METHOD, str(python.resolve()), repr(script.program_of("check")), repr(script.options)],
        script.specs,
        [[str(path), hash_file(path)] for path in files],
        {str(folder): _state_of(folder) for folder in sorted(folders)},
        sorted(item for item in os.environ.items() if item[0] not in _SHELLS_OWN),
    ]
    return cache.cached("bisections", hash_value(inputs)[:16], lambda _: None)


def _state_of(folder: Path) -> object:
    """A folder too large to look through counts as changed."""
    found = sorted(islice(_files_in(folder), MOST_FILES + 1))
    return found if len(found) <= MOST_FILES else uuid.uuid4().hex


def _files_in(folder: Path) -> Iterator[tuple[str, int, int]]:
    """With size and change time. What leaklab and the user's tools write is left out."""
    printed_to = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            printed_to.add((os.fstat(descriptor).st_dev, os.fstat(descriptor).st_ino))
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not _is_tool_folder(Path(parent, name))]
        for path in (Path(parent, name) for name in names):
            with suppress(OSError):
                status = path.stat()
                is_ours = path.suffix in _OUTPUT_SUFFIXES and is_our_output(path)
                if not is_ours and (status.st_dev, status.st_ino) not in printed_to:
                    yield ascii(str(path)), status.st_size, status.st_ctime_ns


def _is_tool_folder(folder: Path) -> bool:
    return folder.name in (".git", "__pycache__") or folder == cache.cache_root()
