"""Copy what a reproduction reads into a case's folder, since a case runs there."""

import ast
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from leaklab.environments.sources import is_project
from leaklab.environments.wheels import Say
from leaklab.errors import InputError
from leaklab.experiment.cases.folder import (
    MAX_FOLDER_BYTES,
    MAX_FOLDER_FILES,
    NOT_FOR_RUNS,
    case_file_in,
)
from leaklab.files import hash_file
from leaklab.runner.process.launch import Reproduction
from leaklab.scripts.imports import local_imports, nodes_of
from leaklab.scripts.new.secrets import CaseSecrets, holds_a_secret


def copy_inputs(
    reproduction: Reproduction,
    installed: Collection[str],
    draft: Path,
    secrets: CaseSecrets,
    say: Say,
) -> list[str]:
    """Copy the files, except `installed` modules, and return the arguments for the case."""
    script, argv = reproduction.script, []
    modules = local_imports(script, installed) if script else []

    def take(path: Path, name: Path) -> bool:
        """Copy it, unless it holds a secret. Return whether it was copied."""
        if is_secret := holds_a_secret(path):
            if path == script:
                raise InputError(
                    f"{path.name}: seems to hold a password or token, which a case would publish. "
                    "Have it read that from an environment variable, and give it with --env."
                )
            secrets.add_file(path, name.as_posix())
        else:
            copy(path, draft / name)
        return not is_secret

    for path in modules:
        take(path, path.relative_to(script.parent if script else ""))
    named: set[str] = set()
    for index, word in enumerate(reproduction.arguments):
        path = Path(word)
        if _is_ours(path) and (script or index or "/" in word):
            take(path, Path(path.name))
            word = f"./{path.name}"
        elif script or index:
            named.add(word.rpartition("=")[2])
        argv.append(word)
    named.update(*(_strings_in(path) for path in modules if path == script or path.suffix == ".py"))
    folders = [Path.cwd(), *([script.parent] if script else [])]
    for name in sorted(named):
        if Path(name).parts[:1] and Path(name).parts[0].removesuffix(".py") not in installed:
            _copy_data(name, folders, draft, take, say)
    return argv


def copy(path: Path, to: Path) -> None:
    """Copy a file into the case, unless that would replace a different one."""
    if to.exists() and hash_file(to) != hash_file(path):
        raise InputError(
            f"{path}: the case would have two different files of that name. Rename one."
        )
    to.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(path, to)


def _is_ours(path: Path) -> bool:
    return os.path.isfile(path) and path.absolute().is_relative_to(Path.cwd())  # noqa: PTH113 - never raises


def _strings_in(module: Path) -> Iterator[str]:
    for node in nodes_of(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value.rstrip("/")


def _copy_data(
    name: str, folders: Collection[Path], draft: Path, take: Callable[[Path, Path], bool], say: Say
) -> None:
    """A file, a folder or a pattern, if the name is one. Hidden files may hold secrets."""
    parts = Path(name).parts
    if parts[0].lower() in ("/", *NOT_FOR_RUNS) or any(part[0] == "." for part in parts):
        return
    for folder in folders:
        files = [*islice(_files_named(name, folder), MAX_FOLDER_FILES + 1)]
        files = [path for path in files if not (draft / path.relative_to(folder)).exists()]
        if not files:
            continue
        held = [path for path in draft.rglob("*") if path.is_file()]
        size_bytes = sum(path.stat().st_size for path in (*files, *held))
        if size_bytes > MAX_FOLDER_BYTES or len(files) + len(held) > MAX_FOLDER_FILES:
            say(
                f"{name} is too large for a case, which holds {MAX_FOLDER_BYTES >> 20} MiB in "
                f"{MAX_FOLDER_FILES} files. If the script reads it, make it in a `prepare` script."
            )
            return
        if sum(take(path, path.relative_to(folder)) for path in files):
            say(f"copied {name}")


def _files_named(name: str, folder: Path) -> Iterator[Path]:
    with suppress(OSError, ValueError):  # most strings are no names of files
        is_pattern = "*" in name and bool(Path(name).suffix or "/" in name) and "**" not in name
        for path in sorted(folder.glob(name)) if is_pattern else [folder / name]:
            yield from _files_in(path)


def _files_in(path: Path) -> Iterator[Path]:
    if path.name.startswith((".", "__pycache__")):
        return
    if path.is_file():
        yield path
    elif path.is_dir() and not (
        path.is_symlink() or is_project(path) or case_file_in(path) or any(path.glob("pyvenv.cfg"))
    ):
        for inner in sorted(path.iterdir()):
            yield from _files_in(inner)
