"""Ask git about a repository. A user's own is only ever read."""

import os
import shutil
import textwrap
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from leaklab.environments.installers.process import STALL_S
from leaklab.errors import InputError, LeaklabError
from leaklab.files import capture

SHORT, SUBJECT_WIDTH = 10, 72


def git(*arguments: str | Path) -> str:
    """Run git with no prompt, and return its output."""
    if not shutil.which("git"):
        raise LeaklabError("A repository needs git. Install it, or name a folder or a wheel.")
    patience = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": str(STALL_S)}
    variables = patience | dict(os.environ) | {"GIT_TERMINAL_PROMPT": "0"}
    done = capture(["git", "--no-optional-locks", *arguments], env=variables)
    if done.returncode != 0:
        raise LeaklabError(f"git failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


@dataclass(frozen=True)
class Commit:
    hash: str
    subject: str

    @classmethod
    def parse(cls, line: str) -> "Commit":
        """Read a commit from a line in the format `%H %s`."""
        full, _, subject = line.partition(" ")
        return cls(full, "".join(filter(str.isprintable, subject)))

    def named(self, *, whole: bool = False) -> str:
        """Return the hash and the subject, shortened unless they are wanted `whole`."""
        subject = self.subject if whole else textwrap.shorten(self.subject, SUBJECT_WIDTH)
        return self.hash[: None if whole else SHORT] + (f" ({subject})" if subject else "")


def log(folder: Path, *which: str) -> list[Commit]:
    """Return the commits that `git log` lists for these arguments."""
    lines = git("-C", folder, "log", "--no-show-signature", "--format=%H %s", *which, "--")
    return [Commit.parse(line) for line in lines.split("\n") if line]


@dataclass(frozen=True)
class Clone:
    folder: Path
    """It may lie within the repository."""
    store: str
    subdirectory: str

    @classmethod
    def at(cls, folder: Path) -> "Clone":
        """Return the repository that a folder lies in, or raise InputError."""
        if not folder.is_dir():
            raise InputError(f"{folder}: there is no such folder. Name a git repository.")
        try:
            store = git("-C", folder, "rev-parse", "--path-format=absolute", "--git-common-dir")
            subdirectory = git("-C", folder, "rev-parse", "--show-prefix")
        except LeaklabError as error:
            cause = str(error).splitlines()[-1].removeprefix("fatal: ")
            raise InputError(f"{folder}: is no git repository ({cause}). Name a clone.") from None
        return cls(folder, store.rstrip("\n"), subdirectory.rstrip("\n"))

    def find(self, ref: str) -> Commit | None:
        """Look up a ref. As for `git switch`, a branch that only a remote has will do."""
        ask = ("-C", self.folder, "rev-parse", "--verify", "--end-of-options")
        with suppress(LeaklabError):
            return log(self.folder, "-1", git(*ask, f"{ref}^{{commit}}").strip())[0]
        remotes = git("-C", self.folder, "remote").split()
        for remote in sorted(remotes, key=lambda name: name != "origin"):
            with suppress(LeaklabError):
                found = git(*ask, f"refs/remotes/{remote}/{ref}^{{commit}}")
                return log(self.folder, "-1", found.strip())[0]
        return None

    def commit(self, flag: str, ref: str) -> Commit:
        """Look up the ref that was given for a flag, or raise InputError."""
        if commit := self.find(ref):
            return commit
        raise InputError(self.lacks(flag, ref))

    def lacks(self, flag: str, ref: str) -> str:
        """Return the message for a ref that the repository does not have."""
        return f"{flag} {ref}: {self.folder} has no such commit, tag or branch. Check the name."

    @property
    def is_tracked(self) -> bool:
        return bool(git("-C", self.folder, "ls-tree", "HEAD"))

    @property
    def has_edits(self) -> bool:
        return bool(git("-C", self.folder, "status", "--porcelain", "--untracked-files=no", "."))
