"""Keep --csv, --html and --markdown from replacing a file of the user's."""

import ctypes
import os
import re
import select
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from leaklab.store.layout import is_our_output

IN_MODIFY, IN_OPEN = 0x2, 0x20


def would_lose_data(path: Path) -> bool:
    """Whether it holds anything but an earlier output of leaklab's."""
    if path == Path("/dev/stdout") or not path.is_file():
        return False
    return bool(path.stat().st_size) and not is_our_output(path)


def paths_named(texts: Iterable[str]) -> set[Path]:
    """Whatever in a run's arguments, variables or client may be the name of a file."""
    parts = {part for word in texts for part in (word, *re.split(r"""[\s=,:;<>@'"]+""", word))}
    return {Path(os.path.realpath(part)) for part in parts if part and "\0" not in part}


@contextmanager
def protect_used_files(files: dict[str, Path]) -> Iterator[None]:
    """Give an output another name if, within the block, its file is opened or comes into being."""
    libc, watches = ctypes.CDLL(None), {}
    existing = {kind for kind, path in files.items() if path.exists()}
    try:
        for kind in existing:
            if files[kind].is_file() and files[kind] != Path("/dev/stdout"):
                watches[kind] = libc.inotify_init1(os.O_CLOEXEC)
                libc.inotify_add_watch(watches[kind], bytes(files[kind]), IN_OPEN | IN_MODIFY)
        yield
        opened = select.select([fd for fd in watches.values() if fd >= 0], [], [], 0)[0]
        for kind, path in files.items():
            is_new = kind not in existing and path.exists()
            if is_new or watches.get(kind) in opened or would_lose_data(path):
                names = (path.with_stem(f"{path.stem}-{number}") for number in count(2))
                files[kind] = next(name for name in names if not os.path.lexists(name))
                print(f"{path} was in use during the run, and is left as it is.", file=sys.stderr)
    finally:
        for descriptor in watches.values():
            with suppress(OSError):
                os.close(descriptor)
