"""Compile an environment's packages, or link the bytecode that another environment has made.

    bytecode.py STORE SITE_PACKAGES...

It runs in the environment's Python, which may be 3.6. Environments hard-link their sources from
the downloads, so a source is known by its inode.
"""

import hashlib
import multiprocessing
import os
import py_compile
import struct
import sys
from contextlib import suppress
from importlib.util import MAGIC_NUMBER, cache_from_source
from typing import Iterator, List, Tuple

# Scientific libraries ship many tests, which a reproduction hardly ever imports.
_LEFT_OUT = {"tests", "__pycache__"}
_WORTH_A_POOL = 20
Work = Tuple[str, str, str]
"""A source, its name in tracebacks until it is imported, and its place in the store or nothing."""


def _sources(root: str) -> Iterator[str]:
    for parent, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in _LEFT_OUT]
        yield from (parent + os.sep + name for name in names if name.endswith(".py"))


def _is_current(bytecode: str, source: os.stat_result) -> bool:
    flags = bytes(4 if sys.version_info >= (3, 7) else 0)
    stamp = struct.pack("<II", int(source.st_mtime) % 2**32, source.st_size % 2**32)
    header = MAGIC_NUMBER + flags + stamp
    with suppress(OSError), open(bytecode, "rb", 0) as stream:
        return stream.read(len(header)) == header
    return False


def _link(stored: str, bytecode: str) -> None:
    try:
        os.link(stored, bytecode)
    except FileExistsError:
        os.unlink(bytecode)
        os.link(stored, bytecode)
    except FileNotFoundError:
        os.mkdir(os.path.dirname(bytecode))
        os.link(stored, bytecode)


def _missing(store: str, root: str) -> Iterator[Work]:
    known = set(os.listdir(store))
    for source in _sources(root):
        with suppress(OSError):
            status, name = os.stat(source), source[len(root) + 1 :]
            identity = (MAGIC_NUMBER, name, status.st_ino, status.st_size, status.st_mtime_ns)
            key = hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
            stored, bytecode = store + os.sep + key, cache_from_source(source)
            if key in known:
                _link(stored, bytecode)
            elif not _is_current(bytecode, status):
                yield source, name, stored if status.st_nlink > 1 else ""


def _compile(work: Work) -> None:
    source, name, stored = work
    # Packages ship files that are not meant to compile.
    with suppress(py_compile.PyCompileError, ValueError, OSError):
        bytecode = py_compile.compile(source, dfile=name, doraise=True)
        if bytecode and stored:
            os.link(bytecode, stored)


def main(store: str, roots: List[str]) -> None:
    """Give every source below these folders its bytecode."""
    os.makedirs(store, exist_ok=True)
    works = [work for root in roots for work in _missing(store, root)]
    if len(works) >= _WORTH_A_POOL:
        with suppress(OSError), multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool:
            pool.map(_compile, works, chunksize=8)
            return
    for work in works:
        _compile(work)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
