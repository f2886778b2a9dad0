"""Apply a unified diff to a package. It comes from a patch file, or from the edits of a case."""

from __future__ import annotations

import difflib
import os
import re
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from leaklab.errors import InputError, LeaklabError
from leaklab.files import capture, hash_file, is_compiled_source
from leaklab.probe.text import decode_text

if TYPE_CHECKING:
    from leaklab.experiment.cases.recipes import Patch

MAX_PATCH_BYTES = 16 * 2**20
_BESIDE_THE_CODE = re.compile(r"(^|/)(tests?|docs?|examples?|benchmarks?|asv_bench|news|\.\w+)/")


class Diff:
    def __init__(self, name: str, text: str, files: Sequence[str] = ()) -> None:
        """With `files`, it covers only those. With no text, it leaves them as they are."""
        self.name, self.text = name, text
        self.all_files = [*files] or self._listed()
        self.files = [*files] or [n for n in self.all_files if not _BESIDE_THE_CODE.search(n)]

    def _listed(self) -> list[str]:
        try:
            listed = self._git_apply(Path("/"), "-p0", "--numstat", "-z")
        except InputError as error:
            raise InputError(
                f"{error}\nSave it again as `git diff` or `diff -u` writes it."
            ) from None
        names = (entry.split("\t")[-1] for entry in listed.split("\0"))
        return [*filter(None, dict.fromkeys(names))]

    @classmethod
    def from_file(cls, path: Path) -> Diff:
        """Read a .patch or .diff of a project's repository. Its tests and docs are left out."""
        if path.stat().st_size > MAX_PATCH_BYTES:
            raise InputError(f"{path}: is over {MAX_PATCH_BYTES >> 20} MiB. Name the fix alone.")
        text = decode_text(path.read_bytes(), "surrogateescape").replace("\r\n", "\n")
        return cls(path.name, text.rstrip("\n") + "\n")

    @classmethod
    def from_edits(cls, patch: Patch, package: Path) -> Diff:
        """Check a case's edits against the file in `package`, and return their diff."""
        path, name = package / patch.file, f"{patch.package}: {patch.file}"
        if not path.is_file():
            raise LeaklabError(
                f"{name}: is no file that the program uses. Correct the patch's file."
            )
        if not path.parent.resolve().is_relative_to(package.resolve()):
            raise LeaklabError(
                f"{name}: lies behind a link out of the package, and cannot be patched."
            )
        if (sha256 := hash_file(path)) != patch.sha256:
            raise LeaklabError(
                f"{name}: has the SHA-256 {sha256}, and the patch is for {patch.sha256}. "
                "Check that the edits suit this version, and then give its hash."
            )
        old = new = path.read_bytes().decode(errors="surrogateescape")
        # A case file cannot tell CRLF from LF, so its line ends mean the patched file's.
        newline = "\r\n" if "\r\n" in old else "\n"
        for number, edit in enumerate(patch.edits, 1):
            find, replace = (part.replace("\n", newline) for part in (edit.find, edit.replace))
            if (found := new.count(find)) != 1:
                raise LeaklabError(
                    f"{name}: has the text of edit {number} in {found} places. "
                    "Give `find` text that stands in exactly one."
                )
            new = new.replace(find, replace)
        file, (was, now) = str(PurePosixPath(patch.file)), map(_lines, (old, new))
        return cls(name, "".join(difflib.unified_diff(was, now, f"{file}\t", f"{file}\t")), [file])

    @property
    def needs_a_build(self) -> bool:
        return any(map(is_compiled_source, self.files))

    def adds(self, name: str) -> bool:
        """Tell whether one of its files is a new one."""
        return bool(re.search(rf"(?m)^--- /dev/null.*\n\+\+\+ (b/)?{re.escape(name)}", self.text))

    def files_in(self, folder: Path) -> dict[str, Path]:
        """Find the files that it changes in a folder, below whatever leading folders it names."""
        found = {}
        for name in self.files:
            parts = PurePosixPath(name).parts
            tails = [folder.joinpath(*parts[at:]) for at in range(parts[0] == "/", len(parts))]
            if self.adds(name):
                tails = [path for path in tails[:-1] if path.parent.is_dir()]
            else:
                tails = [*filter(Path.is_file, tails)]
            if tails and ".." not in parts:
                found[name] = tails[0]
        return found

    def apply_in(self, folder: Path) -> dict[str, Path]:
        """Patch the files that the folder has, and return them by their names in the diff."""
        found, by_depth = self.files_in(folder), dict[int, list[str]]()
        if not found:
            raise InputError(
                f"{self.name}: changes {', '.join(self.files[:3]) or 'only tests and docs'}, "
                "and no file of the packages. Name the package that it is for in either arm."
            )
        for name, path in found.items():
            if path.is_symlink():  # to a shared file, which must stay as it is
                shared = path.resolve()
                path.unlink()
                shutil.copy(shared, path)
            inner = path.relative_to(folder)
            pattern = re.sub(r"[][*?]", r"\\\g<0>", str(inner))
            depth = len(PurePosixPath(name).parts) - len(inner.parts)
            by_depth.setdefault(depth, []).append(f"--include={pattern}")
        try:
            for depth, included in by_depth.items() if self.text else ():
                self._git_apply(folder, f"-p{depth}", "-C1", "--ignore-whitespace", *included)
        except InputError as error:
            raise InputError(
                f"{error}\nName the release that it was written for, which lacks it."
            ) from None
        return found

    def _git_apply(self, folder: Path, *flags: str) -> str:
        """git writes a new file in the old one's place, so hard links into the cache are safe."""
        if not shutil.which("git"):
            raise LeaklabError("A patch needs git. Install it.")
        command = ["git", "-c", "core.autocrlf=false", "apply", "--whitespace=nowarn", *flags]
        variables = os.environ | {"GIT_DIR": os.devnull}  # or it would look for a repository above
        done = capture(command, self.text, cwd=folder, env=variables, errors="surrogateescape")
        if done.returncode:
            raise InputError(f"{self.name}: cannot be applied.\n{done.stderr.strip()[-1000:]}")
        return done.stdout


def patch_all(diffs: Sequence[Diff], folder: Path, say: Callable[[str], None]) -> None:
    """Apply diffs to what a folder has of their files, and say what was left out."""
    for diff in diffs:
        patched = diff.apply_in(folder)
        left_out = ", ".join([name for name in diff.all_files if name not in patched][:6])
        say(f"applied {diff.name}{left_out and f', without {left_out}'}")


def _lines(text: str) -> list[str]:
    *whole, rest = text.split("\n")
    last = [f"{rest}\n\\ No newline at end of file\n"] if rest else []
    return [f"{line}\n" for line in whole] + last
