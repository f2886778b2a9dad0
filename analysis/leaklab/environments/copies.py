"""Give an arm its own patched copies of packages, which are found before the environment's."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from leaklab.environments.patches import Diff
from leaklab.errors import LeaklabError
from leaklab.files import capture, hash_value

if TYPE_CHECKING:
    from leaklab.experiment.cases.recipes import Patch

# Finding a top-level name imports nothing.
_LOCATE = """
import importlib.util, json, sys
spec = importlib.util.find_spec(sys.argv[1])
places = spec and (spec.submodule_search_locations or spec.has_location and [spec.origin])
print("\\n" + json.dumps(list(places or ())))
"""
_ANSWER_S = 120


@dataclass(frozen=True)
class Interpreter:
    """A Python, as the arm starts it."""

    python: Path
    folder: Path
    variables: Mapping[str, str]

    def call(self, *arguments: str | Path) -> str:
        """Run the Python with these arguments, and return its output."""
        command = [self.python, *arguments]
        done = capture(command, cwd=self.folder, env=self.variables, timeout=_ANSWER_S)
        if done.returncode != 0:
            raise LeaklabError(f"{done.stderr.strip()[-2000:]}\nCheck the arm's patches.")
        return done.stdout

    def places_of(self, name: str) -> list[Path]:
        """Return the folders of a package, or the file of a module."""
        places = json.loads(self.call("-c", _LOCATE, name).splitlines()[-1])
        return [self.folder / place for place in places]


def importing_first(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the variables with the folder first on PYTHONPATH."""
    path = os.pathsep.join(filter(None, [str(folder), variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": path}


def patch_copies(
    patches: Sequence[Patch | str],
    stock: Interpreter,
    go_modules: Mapping[str, Path],
    patched: Path,
    is_rebuilt: bool,
) -> None:
    """Patch the vendored Go modules, and copies of Python packages, which `patched` links to."""
    try:
        parsed = [Diff.from_file(stock.folder / p) if isinstance(p, str) else p for p in patches]
        places = [(patch, one) for patch in parsed for one in _places_of(patch, stock, go_modules)]
        if sources := {place for _, place in places}.difference(go_modules.values()):
            _copy(sources, stock.python.parents[1], patched)
        own = Interpreter(stock.python, stock.folder, importing_first(stock.variables, patched))
        done = set()
        for patch, place in places:
            if place in sources:
                place = _imported_copy(patched / place.name, own)
                place = place if place.is_dir() and not isinstance(patch, Diff) else place.parent
            if (id(patch), place) not in done:
                done.add((id(patch), place))
                _apply(patch, place, own, is_rebuilt=is_rebuilt)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LeaklabError(
            f"The arm's packages cannot be copied and patched: {str(error)[:500]}. "
            "Check the interpreter, and the free space of the cache and of TMPDIR."
        ) from None


def _places_of(
    patch: Patch | Diff, stock: Interpreter, go_modules: Mapping[str, Path]
) -> list[Path]:
    """In each path of a patch file, the first part that names a package with that file counts."""
    if not isinstance(patch, Diff):
        return [go_modules.get(patch.package) or _source_of(patch, stock)]
    found = [folder for folder in go_modules.values() if patch.files_in(folder)]
    places_of = functools.cache(stock.places_of)
    for name in patch.files if stock.python.exists() else ():
        stems = filter(str.isidentifier, (p.removesuffix(".py") for p in PurePosixPath(name).parts))
        places = (place for stem in stems for place in places_of(stem))
        found += islice((one for one in places if name in patch.files_in(one.parent)), 1)
    if not found:
        raise LeaklabError(f"{patch.name}: changes no file of the arm's packages. Check its paths.")
    return found


def _source_of(patch: Patch, stock: Interpreter) -> Path:
    name = patch.package.replace("-", "_")
    places = stock.places_of(name) or stock.places_of(name.lower())
    if not places:
        raise LeaklabError(
            f"{patch.package}: the arm's Python has no files of such a package. "
            "Give the name that it is imported by, and add it to the environment."
        )
    if places[0].is_file() and places[0].name != patch.file:
        raise LeaklabError(f"{patch.package}: {patch.file}: is no file that the program uses.")
    # A namespace package has several folders.
    return next((place for place in places if (place / patch.file).exists()), places[0])


def _copy(sources: set[Path], prefix: Path, patched: Path) -> None:
    """Each copy lies among links to its neighbours, which its libraries find by relative paths.

    They are no hard links, through which a build could write into the shared environment.
    """
    surroundings: dict[Path, Path] = {}
    patched.mkdir()
    for source in sources:
        top = prefix if source.is_relative_to(prefix) else source.parent
        mirror = patched.with_name("copies") / hash_value(str(top))[:8]
        relative = source.relative_to(top)
        copy = mirror / relative
        copy.parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy, symlinks=True)
        else:
            shutil.copy2(source, copy)
        (patched / source.name).symlink_to(copy)
        surroundings |= {top / parent: mirror / parent for parent in relative.parents}
    for original, folder in surroundings.items():
        for neighbour in original.iterdir():
            if neighbour.name != "__pycache__" and not os.path.lexists(folder / neighbour.name):
                (folder / neighbour.name).symlink_to(neighbour)


def _imported_copy(link: Path, own: Interpreter) -> Path:
    name = link.name.partition(".")[0]
    if own.places_of(name)[:1] != [link]:
        raise LeaklabError(
            f"{name}: Python would not import the patched copy. "
            "If it lies in the case's folder, give the arm an edited script instead."
        )
    return link.resolve()


def _apply(patch: Patch | Diff, folder: Path, own: Interpreter, *, is_rebuilt: bool) -> None:
    if (diff := patch if isinstance(patch, Diff) else Diff.from_edits(patch, folder)) is None:
        return
    if diff.needs_a_build and not is_rebuilt:
        raise LeaklabError(
            f"{diff.name}: has no effect until it is compiled. Give the arm a `build`."
        )
    for path in diff.apply_in(folder).values():
        if path.suffix == ".py" and path.exists():
            if not is_rebuilt and any(
                so.name.startswith(f"{path.stem}.") for so in path.parent.glob("*.so")
            ):
                raise LeaklabError(
                    f"{diff.name}: Python imports the compiled module beside it. "
                    "Give the arm a `build` that compiles it again."
                )
            # This replaces the copied bytecode, and keeps a typo from reading as the fix's crash.
            own.call("-m", "py_compile", path)
