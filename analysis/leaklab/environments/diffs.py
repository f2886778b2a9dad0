"""A .patch or .diff of a project's repository, applied to its released package."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from leaklab.environments import cache
from leaklab.environments.installers.index import Indexes
from leaklab.environments.installers.settings import IndexSettings
from leaklab.errors import InputError, LeaklabError
from leaklab.files import encoding_of, hash_file, hash_value

MAX_PATCH_BYTES = 16 * 2**20
# Wheels may carry such files, and editing those would change nothing.
_COMPILED = re.compile(r"\.(c|cc|cpp|cxx|cu|h|hh|hpp|pyx|pxd|pxi|rs|f|f90|m|src|in|tp)$", re.I)
_BESIDE_THE_CODE = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?|asv_bench|news|\.\w+)/")


class Diff:
    def __init__(self, path: Path) -> None:
        if path.stat().st_size > MAX_PATCH_BYTES:
            raise InputError(f"{path}: is over {MAX_PATCH_BYTES >> 20} MiB. Name the fix alone.")
        saved = path.read_bytes()
        text = saved.decode(encoding_of(saved), errors="surrogateescape").replace("\r\n", "\n")
        self.path, self._text = path, text.rstrip("\n") + "\n"
        try:
            listed = self._apply(Path("/"), "-p0", "--numstat", "-z")
        except InputError as error:
            raise InputError(
                f"{error}\nSave it again as `git diff` or `diff -u` writes it."
            ) from None
        names = dict.fromkeys(entry.split("\t")[-1] for entry in listed.split("\0") if entry)
        self.files = [name for name in names if name and not _BESIDE_THE_CODE.search(name)]
        self._beside = [name for name in names if name and name not in self.files]

    @property
    def needs_a_build(self) -> bool:
        return any(map(_COMPILED.search, self.files))

    def apply_in(self, folder: Path) -> list[str]:
        """To the files that are there, below whatever leading folders. Returns those left out."""
        depths = {name: self._depth_in(folder, name) for name in self.files}
        found = {name: depth for name, depth in depths.items() if depth is not None}
        if not found:
            raise InputError(
                f"{self.path.name}: changes {', '.join(self.files[:3]) or 'only tests and docs'}, "
                "and no file of the packages. Name the package that it is for on either side."
            )
        for depth in set(found.values()):
            parts = (PurePosixPath(name).parts[depth:] for name in found if found[name] == depth)
            names = ("/".join(part) for part in parts)
            included = [f"--include={re.sub(r'([][*?])', _escaped, name)}" for name in names]
            try:
                self._apply(folder, f"-p{depth}", "-C1", "--ignore-whitespace", *included)
            except InputError as error:
                raise InputError(
                    f"{error}\nName the release that it was written for, which lacks it."
                ) from None
        return [name for name in (*self.files, *self._beside) if name not in found]

    def _depth_in(self, folder: Path, name: str) -> int | None:
        """How many leading folders to drop. A new file goes into a folder that is there."""
        parts = PurePosixPath(name).parts
        tails = [(depth, folder.joinpath(*parts[depth:])) for depth in range(len(parts))]
        tails = [] if ".." in parts else tails[parts[0] == "/" :]
        is_new = re.search(rf"(?m)^--- /dev/null.*\n\+\+\+ (b/)?{re.escape(name)}", self._text)
        if is_new:
            return next((d for d, path in tails[:-1] if path.parent.is_dir()), None)
        return next((depth for depth, path in tails if path.is_file()), None)

    def _apply(self, folder: Path, *flags: str) -> str:
        """git writes a new file in the old one's place, so hard links into the cache are safe."""
        if not shutil.which("git"):
            raise LeaklabError("A patch needs git. Install it.")
        done = subprocess.run(
            ["git", "apply", "--whitespace=nowarn", *flags],
            cwd=folder,
            env=os.environ | {"GIT_DIR": os.devnull},  # or it would look for a repository above
            input=self._text,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
            check=False,
        )
        if done.returncode:
            raise InputError(f"{self.path.name}: cannot be applied.\n{done.stderr.strip()[-1000:]}")
        return done.stdout


def _escaped(special: re.Match[str]) -> str:
    return f"\\{special[0]}"


def patch_all(diffs: Sequence[Diff], folder: Path, say: Callable[[str], None]) -> None:
    for diff in diffs:
        left_out = diff.apply_in(folder)
        note = f", without {', '.join(left_out[:6])}" if left_out else ""
        say(f"applied {diff.path.name}{note}")


def patched_source(
    pins: Sequence[str], diffs: Sequence[Diff], indexes: IndexSettings, say: Callable[[str], None]
) -> tuple[str, Path]:
    """The first of these releases whose source takes the patches, and the folder of that source."""
    errors: list[LeaklabError] = []
    for pin in pins:

        def make(folder: Path, pin: str = pin) -> None:
            say(f"fetching the source of {pin}")
            with tempfile.TemporaryDirectory(dir=folder) as downloads:
                Indexes(indexes).unpack_source(pin, folder / pin.partition("=")[0], Path(downloads))
            patch_all(diffs, folder / pin.partition("=")[0], say)

        key = hash_value([pin, [hash_file(diff.path) for diff in diffs]])[:16]
        try:
            return pin, cache.cached("wheels", key, make) / pin.partition("=")[0]
        except LeaklabError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    raise InputError(
        f"{diffs[0].path.name}: changes compiled code, which needs a release's source. "
        "Name the release as name==1.2, or apply the patch to your checkout and name that."
    )
