"""Make the folder and the environment variables that a measured program starts with."""

import os
import platform
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from leaklab.environments.copies import importing_first
from leaklab.experiment.model import Program
from leaklab.files import folder_lock, hash_value
from leaklab.probe.text import decode_text
from leaklab.runner.process.launch import PROBE
from leaklab.runner.setup.workspace import Workspace

# Each machine has its own temporary folders, since a shared TMPDIR may share no locks.
THIS_MACHINE = hash_value(platform.node())[:4]
OUR_TEMPORARY_FOLDERS = ("leaklab-scratch-", "leaklab-files-")
_SCRATCH = f"leaklab-scratch-{THIS_MACHINE}-"
# A younger folder may be one whose maker is about to lock it.
_ABANDONED_S = 5

# Snakemake sets these from --cores, and each thread brings its own stack and malloc arena.
_THREADED = ("OMP", "MKL", "OPENBLAS", "GOTO", "NUMEXPR", "TVM")
_THREAD_SETTINGS = (*(f"{name}_NUM_THREADS" for name in _THREADED), "VECLIB_MAXIMUM_THREADS")
# These would put another allocator, or other code than the lock's, under the measurement.
_NEVER_INHERITED = (
    *("PYTHON", "MALLOC_", "LD_PRELOAD", "LEAKLAB_", "VIRTUAL_ENV", "CONDA_"),
    *("GOGC", "GOMEMLIMIT", "GOMAXPROCS", "GODEBUG", "GOEXPERIMENT", "CGO_"),
)
_ONLY_FOR_OWN_INTERPRETERS = {
    *("PYTHONPATH", "LD_LIBRARY_PATH", "TVM_LIBRARY_PATH", "GOROOT"),
    *("CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS"),
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH"),
}

# mallinfo2 counts chunks in the thread cache as live: up to 235 KiB of noise a thread.
NO_THREAD_CACHE = "glibc.malloc.tcache_count=0"
# Wheels bundle jemalloc under names of their own, and mimalloc. Left alone, they keep freed pages
# for a while and their mappings for good, which cannot be told from live memory.
PURGE_FREED_PAGES = {
    **dict.fromkeys(
        ("_RJEM_MALLOC_CONF", "JE_ARROW_MALLOC_CONF", "DUCKDB_JE_MALLOC_CONF"),
        "dirty_decay_ms:0,muzzy_decay_ms:0,retain:false,tcache:false",
    ),
    "MIMALLOC_PURGE_DELAY": "0",
}


def base_variables(workspace: Workspace, temporary: Path) -> dict[str, str]:
    """Return the variables that are the same in every arm. A case's own go on top."""
    names = {name for name in os.environ if not name.startswith(_NEVER_INHERITED)}
    own = _ONLY_FOR_OWN_INTERPRETERS & {*os.environ}
    inherited = names - own if workspace.isolated else names | own
    variables = {name: os.environ[name] for name in sorted(inherited)}
    if workspace.isolated:
        variables["PYTHONNOUSERSITE"] = "1"
    if workspace.carried_packages:
        variables = importing_first(variables, workspace.carried_packages)
    variables |= dict.fromkeys(_THREAD_SETTINGS, "1")
    return variables | _for_measuring(workspace.python, temporary)


def caller_variables(workspace: Workspace, temporary: Path) -> dict[str, str]:
    """Return the variables of a script that is to run as under `python script.py`."""
    # pytest-cov would follow into the measured process, and keep what it records.
    variables = {k: value for k, value in os.environ.items() if not k.startswith("COV_CORE_")}
    if workspace.isolated:
        variables = {k: v for k, v in variables.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
        variables["PYTHONNOUSERSITE"] = "1"
    ours = _for_measuring(workspace.python, temporary)
    if tunables := variables.get("GLIBC_TUNABLES"):
        ours["GLIBC_TUNABLES"] += f":{tunables}"
    return variables | ours


def _for_measuring(python: Path, temporary: Path) -> dict[str, str]:
    return {
        "PATH": f"{python.parent}{os.pathsep}{os.environ.get('PATH', os.defpath)}",
        "TMPDIR": str(temporary),
        "PYTHONUNBUFFERED": "1",
        "PYTHONFAULTHANDLER": "1",
        "GLIBC_TUNABLES": NO_THREAD_CACHE,
    }


def places_of(workspace: Workspace, scratch: Path) -> dict[str, Path]:
    """Return the folders of a case's run, by the names that they have in a stored log."""
    return {
        "case": scratch / "case",
        "tmp": scratch / "tmp",
        "env": workspace.python.parents[1],
        "leaklab": PROBE.parent,
        **({"cache": workspace.cache_root} if workspace.cache_root else {}),
    }


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a throwaway folder that has a tmp/."""
    for folder in abandoned_folders(f"{_SCRATCH}*"):
        shutil.rmtree(folder, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(prefix=_SCRATCH, ignore_cleanup_errors=True) as name,
        folder_lock(Path(name)),
    ):
        scratch = Path(name).resolve()
        (scratch / "tmp").mkdir()
        yield scratch


def abandoned_folders(pattern: str) -> Iterator[Path]:
    """Yield the temporary folders of killed runs, which have left them unlocked."""
    for folder in Path(tempfile.gettempdir()).glob(pattern):
        with suppress(OSError):
            status = folder.lstat()
            if status.st_uid == os.getuid() and time.time() > status.st_mtime + _ABANDONED_S:
                with folder_lock(folder):
                    yield folder


@contextmanager
def scratch_copy(folder: Path, program: Program) -> Iterator[Path]:
    """Yield a scratch folder with a copy in case/, so that a run cannot change its case."""
    with scratch_folder() as scratch:
        (scratch / "case").mkdir()
        for name in (*program.files, *program.added_files):
            path, copy = folder / program.added_files.get(name, name), scratch / "case" / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
            if path.suffix.lower() == ".sh":
                _fit_for_a_shell(copy)
        yield scratch


def _fit_for_a_shell(script: Path) -> None:
    """A shell takes the byte order mark and line ends of a Windows editor for parts of words."""
    saved = script.read_bytes()
    text = decode_text(saved, "surrogateescape").encode(errors="surrogateescape")
    if text.partition(b"\n")[0].endswith(b"\r"):
        text = text.replace(b"\r\n", b"\n")
    if text != saved:
        script.chmod(script.stat().st_mode | stat.S_IWUSR)
        script.write_bytes(text)
