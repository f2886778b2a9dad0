"""Find cases by name, by tag or by path."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from leaklab.errors import InputError
from leaklab.experiment.cases.documents import suggestion
from leaklab.experiment.cases.folder import (
    CASE_FILE_NAMES,
    CaseFolder,
    case_file_in,
    load_folder,
    name_of,
)
from leaklab.files import bundled_root

ALL = "all"
DEFAULT_TAG = "default"

_Load = Callable[[Path], CaseFolder]


def load_cases(wanted: Sequence[str]) -> list[CaseFolder]:
    """Load the wanted cases, or with none wanted, the default ones or else all.

    The archive is ./repros, or else the bundled one.
    """
    local, bundled = _folders_in(Path("repros")), _folders_in(bundled_root() / "repros")
    load = functools.cache(load_folder)
    if wanted:
        return _loaded(
            [path for word in wanted for path in _find(word, local, bundled, load)], load
        )
    archive = _loaded(local or bundled, load)
    return [folder for folder in archive if DEFAULT_TAG in folder.case.tags] or archive


def warnings_of(folders: Iterable[CaseFolder]) -> str:
    """Return the warnings about these case files, as whole lines."""
    return "".join(dict.fromkeys(f"{line}\n" for folder in folders for line in folder.warnings))


def _loaded(paths: Sequence[Path], load: _Load) -> list[CaseFolder]:
    folders: dict[str, CaseFolder] = {}
    refusals = []
    for path in paths:
        try:
            folder = load(path)
        except InputError as error:
            refusals.append(str(error))
            continue
        first = folders.setdefault(folder.name, folder)
        if not first.path.samefile(path):
            refusals.append(f"{first.path} and {path} are both named {folder.name}; rename one.")
    if refusals:
        raise InputError("\n".join(dict.fromkeys(refusals)))
    return list(folders.values())


def _folders_in(archive: Path) -> list[Path]:
    return [path for path in sorted(archive.glob("*/")) if case_file_in(path)]


def _find(word: str, local: list[Path], bundled: list[Path], load: _Load) -> list[Path]:
    """A word is a case's name, or else `all`, a path, or a tag."""
    known = {name_of(path): path for path in [*bundled, *local]}
    if word.lower() in known:
        return [known[word.lower()]]
    if word.lower() == ALL:
        return local or bundled
    path = Path(word).expanduser()
    if path.is_file() and path.name.lower() in CASE_FILE_NAMES:
        return [path.parent]
    if case_file_in(path):
        return [path]
    if inside := _folders_in(path) or _folders_in(path / "repros"):
        return inside
    tags: set[str] = set()
    for archive in (local, bundled):
        folders = _loaded(archive, load)
        if tagged := [folder.path for folder in folders if word.lower() in folder.case.labels]:
            return tagged
        tags.update(*(folder.case.labels for folder in folders))
    if path.is_dir():
        return [path]  # loading it says what it lacks
    next_step = suggestion(word, [*known, *sorted(tags), ALL], "`leaklab list` shows them")
    raise InputError(f"There is no case, tag or folder {word!r}; {next_step}")
