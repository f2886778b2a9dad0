"""Find cases by name or by path."""

from collections.abc import Sequence
from pathlib import Path

import leaklab
from leaklab.cases.documents import suggestion
from leaklab.cases.folder import CASE_FILE_NAMES, CaseFolder, case_file_in, load_folder, name_of
from leaklab.errors import InputError


def bundled_root() -> Path:
    """The folder with the Snakefile and repros/: inside the package, or else the clone."""
    package = Path(leaklab.__file__).parent
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]


def load_cases(wanted: Sequence[str]) -> list[CaseFolder]:
    """The wanted cases; with none wanted, those in ./repros, or else the bundled ones."""
    local, bundled = _folders_in(Path("repros")), _folders_in(bundled_root() / "repros")
    known = {name_of(path): path for path in [*bundled, *local]}
    paths = [_find(word, known) for word in wanted] if wanted else local or bundled

    folders: dict[str, CaseFolder] = {}
    refusals = []
    for path in paths:
        try:
            folder = load_folder(path)
        except InputError as error:
            refusals.append(str(error))
            continue
        first = folders.setdefault(folder.name, folder)
        if not first.path.samefile(path):
            refusals.append(f"{first.path} and {path} are both named {folder.name}; rename one.")
    if refusals:
        raise InputError("\n".join(refusals))
    return list(folders.values())


def _folders_in(archive: Path) -> list[Path]:
    return [path for path in sorted(archive.glob("*/")) if case_file_in(path)]


def _find(word: str, known: dict[str, Path]) -> Path:
    if word.lower() in known:
        return known[word.lower()]
    path = Path(word).expanduser()
    if path.is_file() and path.name.lower() in CASE_FILE_NAMES:
        return path.parent
    if path.is_dir():
        return path
    raise InputError(f"There is no case or folder {word!r}; {suggestion(word, known)}")
