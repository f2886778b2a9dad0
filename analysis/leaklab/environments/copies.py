"""An arm's own copies of Python packages, patched, and found before the environment's."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from leaklab.environments.patches import apply_patch
from leaklab.errors import LeaklabError
from leaklab.files import hash_value

if TYPE_CHECKING:
    from leaklab.cases.recipes import Patch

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
        done = subprocess.run(
            [self.python, *arguments],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_ANSWER_S,
            check=False,
        )
        if done.returncode != 0:
            raise LeaklabError(f"{done.stderr.strip()[-2000:]}\nCheck the arm's patches.")
        return done.stdout

    def places_of(self, name: str) -> list[Path]:
        """A package's folders, or a module's file."""
        places = json.loads(self.call("-c", _LOCATE, name).splitlines()[-1])
        return [self.folder / place for place in places]


def importing_first(variables: Mapping[str, str], patched: Path) -> dict[str, str]:
    path = os.pathsep.join(filter(None, [str(patched), variables.get("PYTHONPATH")]))
    return {**variables, "PYTHONPATH": path, "LEAKLAB_PATCHED": str(patched)}


def patch_copies(
    patches: Sequence[Patch], stock: Interpreter, patched: Path, *, rebuilt: bool
) -> None:
    """Fill `patched` with a link to each package's copy. `rebuilt` says that a build follows."""
    try:
        sources = [_source_of(patch, stock) for patch in patches]
        _copy(set(sources), stock.python.parents[1], patched)
        own = Interpreter(stock.python, stock.folder, importing_first(stock.variables, patched))
        for patch, source in zip(patches, sources, strict=True):
            _edit(patch, patched / source.name, own, rebuilt=rebuilt)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise LeaklabError(
            f"The arm's packages cannot be copied and patched: {str(error)[:500]}. "
            "Check the interpreter, and the free space of the cache and of TMPDIR."
        ) from None


def _source_of(patch: Patch, stock: Interpreter) -> Path:
    name = patch.package.replace("-", "_")
    places = stock.places_of(name) or stock.places_of(name.lower())
    if not places:
        raise LeaklabError(
            f"{patch.package}: the arm's Python has no files of such a package. "
            "Give the name that it is imported by, and add it to the environment."
        )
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


def _edit(patch: Patch, copy: Path, own: Interpreter, *, rebuilt: bool) -> None:
    if own.places_of(copy.name.partition(".")[0])[:1] != [copy]:
        raise LeaklabError(
            f"{patch.package}: Python would not import the patched copy. "
            "If it lies in the case's folder, give the arm an edited script instead."
        )
    path = apply_patch(patch, copy if copy.is_dir() else copy.parent)
    if path.suffix != ".py":
        return
    if not rebuilt and any(so.name.startswith(f"{path.stem}.") for so in path.parent.glob("*.so")):
        raise LeaklabError(
            f"{patch.package}: {patch.file}: Python imports the compiled module beside it. "
            "Give the arm a `build` that compiles it again."
        )
    # This replaces the copied bytecode, and keeps a typo from reading as the fix's crash.
    own.call("-m", "py_compile", path)
