"""Write the files and the JSON that were asked for, and never replace a file of the user's."""

import argparse
import ctypes
import json
import os
import re
import select
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from leaklab.errors import InputError, LeaklabError
from leaklab.files import write_atomically
from leaklab.store.layout import is_our_output
from leaklab.store.runs import FORMAT

LOG_LINES = 12
IN_MODIFY, IN_OPEN = 0x2, 0x20


@contextmanager
def errors_as_json(arguments: argparse.Namespace) -> Iterator[None]:
    """Print an error of the block as JSON too, if --json was given."""
    try:
        yield
    except LeaklabError as error:
        if arguments.json:
            print(json.dumps({"format": FORMAT, "verdict": "error", "reason": str(error)}))
        raise


def output_files(arguments: argparse.Namespace, inputs: Iterable[Path] = ()) -> dict[str, Path]:
    """Return the path of each kind of output. A bad one is refused now, before the run."""
    taken = {path.resolve() for path in inputs} - {Path(os.devnull)}
    files: dict[str, Path] = {}
    for kind in ("csv", "html", "markdown"):
        if (name := getattr(arguments, kind, None)) is None:
            continue
        path = Path(name).expanduser()
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        is_script = path.suffix.lower() == ".py"
        is_writable = parent.is_dir() and os.access(path if path.exists() else parent, os.W_OK)
        faults = {
            "is not a file that can be written": path.is_dir() or not is_writable,
            "would overwrite a script, input or output": is_script or path.resolve() in taken,
            "is not leaklab's, and would be lost": would_lose_data(path),
        }
        for fault in filter(faults.get, faults):
            raise InputError(f"--{kind} {name}: {fault}. Choose another.")
        files[kind] = path
        taken.add(path.resolve())
    return files


def show_log(name: str, log: str) -> None:
    """Print the end of a failed program's output to standard error."""
    if tail := log.rstrip().splitlines()[-LOG_LINES:]:
        print(f"The last output of {name}:", file=sys.stderr)
        print(textwrap.indent("\n".join(line[:300] for line in tail), "    "), file=sys.stderr)


def write_output(path: Path, text: str, label: str) -> None:
    """Write an output file whole, and tell the user its path."""
    if path == Path("/dev/stdout"):  # which may lead to a file that is being added to
        print(text, end="")
    elif path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
    else:
        write_atomically(path.resolve(), text)
    print(f"{label}: {path}", file=sys.stderr)


def would_lose_data(path: Path) -> bool:
    """Tell whether a file holds anything but an earlier output of leaklab's."""
    if path == Path("/dev/stdout") or not path.is_file():
        return False
    return bool(path.stat().st_size) and not is_our_output(path)


def paths_named(texts: Iterable[str]) -> set[Path]:
    """Return every part of these arguments or variables that may be the name of a file."""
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
