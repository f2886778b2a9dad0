"""Give an arm its own patched copies of packages, which are found before the environment's."""

from __future__ import annotations

import functools
import json
import os
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from leaklab.environments.patches import Diff
from leaklab.errors import LeaklabError
from leaklab.files import capture, hash_value, is_compiled_source

if TYPE_CHECKING:
    from leaklab.experiment.cases.recipes import Patch
    from leaklab.experiment.model import BuildRequest

# Finding a top-level name imports nothing.
_LOCATE = """
import importlib.util, json, sys
spec = importlib.util.find_spec(sys.argv[1])
places = spec and (spec.submodule_search_locations or spec.has_location and [spec.origin])
print("\\n" + json.dumps(list(places or ())))
"""
_ANSWER_S = 120
OWN_BUILD = (
    "Build the library twice, without the patch and with it, and give `leaklab verify` both: "
    "--before UNPATCHED_VENV --after PATCHED_VENV"
)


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

    @functools.cached_property
    def search_path(self) -> list[Path]:
        """List the folders that it imports from, but for the working folder."""
        listing = self.call("-c", "import json, sys; print('\\n' + json.dumps(sys.path))")
        return [self.folder / entry for entry in json.loads(listing.splitlines()[-1]) if entry]


def importing_first(variables: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the variables with the folder first on PYTHONPATH."""
    path = os.pathsep.join(filter(None, [str(folder), variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": path}


@dataclass(frozen=True)
class _Change:
    patch: Patch | Diff
    source: Path
    """The Go module, the Python package or the module that it changes."""
    starts_inside: bool = True
    """Its paths start within the source, and not with the source's name."""


def patch_copies(
    wanted: BuildRequest, stock: Interpreter, go_modules: Mapping[str, Path], patched: Path
) -> list[Path]:
    """Patch the vendored Go modules, and copies of Python packages, which `patched` links to.

    Return the files that are patched, and those that are to be compiled as if they were.
    """
    try:
        patches = [
            Diff.from_file(stock.folder / patch) if isinstance(patch, str) else patch
            for patch in wanted.patches
        ]
        if wanted.unpatched_files:
            patches.append(Diff("unpatched_files", "", wanted.unpatched_files))
        changes = [change for patch in patches for change in _changes_of(patch, stock, go_modules)]
        if sources := {change.source for change in changes}.difference(go_modules.values()):
            _copy(sources, stock.python.parents[1], patched)
        own = Interpreter(stock.python, stock.folder, importing_first(stock.variables, patched))
        files = []
        for change in changes:
            place = change.source
            if place in sources:
                place = _imported_copy(patched / place.name, own)
                place = place if place.is_dir() and change.starts_inside else place.parent
            files += _apply(change.patch, place, own, wanted)
        return [*dict.fromkeys(files)]
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LeaklabError(
            f"The arm's packages cannot be copied and patched: {str(error)[:500]}. "
            "Check the interpreter, and the free space of the cache and of TMPDIR."
        ) from None


def _changes_of(
    patch: Patch | Diff, stock: Interpreter, go_modules: Mapping[str, Path]
) -> list[_Change]:
    """Split a patch by the packages that it changes."""
    if not isinstance(patch, Diff):
        return [_Change(patch, go_modules.get(patch.package) or _source_of(patch, stock))]
    names: dict[tuple[Path, bool], list[str]] = {}
    places_of, missing = functools.cache(stock.places_of), list[str]()
    for name in patch.files:
        one = Diff(patch.name, patch.text, [name])
        found = next(
            ((folder, True) for folder in go_modules.values() if one.files_in(folder)), None
        )
        if not found and stock.python.exists():
            found = _named_by(one, places_of) or _shipping(one, stock)
        (names.setdefault(found, []) if found else missing).append(name)
    if not names:
        raise LeaklabError(f"{patch.name}: changes no file of the arm's packages. Check its paths.")
    if compiled := [*filter(is_compiled_source, missing)]:
        raise LeaklabError(
            f"{patch.name}: changes {compiled[0]}, which the arm's packages do not ship, so only "
            f"a part of it would be measured. {OWN_BUILD}"
        )
    return [_Change(Diff(patch.name, patch.text, own), *place) for place, own in names.items()]


def _named_by(diff: Diff, places_of: Callable[[str], list[Path]]) -> tuple[Path, bool] | None:
    """The first part of the file's path that names a package with that file."""
    parts = PurePosixPath(diff.files[0]).parts
    stems = filter(str.isidentifier, (part.removesuffix(".py") for part in parts))
    places = (place for stem in stems for place in places_of(stem))
    return next(((place, False) for place in places if diff.files_in(place.parent)), None)


def _shipping(diff: Diff, stock: Interpreter) -> tuple[Path, bool] | None:
    """A package that ships its repository's sources has them under their whole paths."""
    name = diff.files[0]
    path = PurePosixPath(name.removeprefix("a/").removeprefix("b/"))
    for folder in stock.search_path if len(path.parts) > 1 else ():
        for package in sorted(folder.glob("*/")):
            if package.name.isidentifier() and diff.files_in(package).get(name) == package / path:
                return package, True
    return None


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


def _apply(patch: Patch | Diff, folder: Path, own: Interpreter, wanted: BuildRequest) -> list[Path]:
    diff = patch if isinstance(patch, Diff) else Diff.from_edits(patch, folder)
    if diff.needs_a_build and not (wanted.has_own_build or wanted.has_patch_build):
        raise LeaklabError(
            f"{diff.name}: has no effect until it is compiled. Give the arm a `build`."
        )
    files = [*diff.apply_in(folder).values()]
    for path in files if diff.text else ():
        if path.suffix == ".py" and path.exists():
            if not wanted.has_own_build and any(
                so.name.startswith(f"{path.stem}.") for so in path.parent.glob("*.so")
            ):
                raise LeaklabError(
                    f"{diff.name}: Python imports the compiled module beside it. "
                    "Give the arm a `build` that compiles it again."
                )
            # This replaces the copied bytecode, and keeps a typo from reading as the fix's crash.
            own.call("-m", "py_compile", path)
    return files
