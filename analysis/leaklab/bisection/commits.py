"""The commits of a local git repository, between two of them. It is only ever read."""

from pathlib import Path

from leaklab.bisection.model import Point, Range
from leaklab.environments.sources import Repository, git
from leaklab.errors import InputError, LeaklabError

SHORT = 10


def commits(folder: Path, first: str, last: str | None) -> Range:
    """One line of descent, by first parents where it can, so a merged branch is one step."""
    if not folder.is_dir():
        raise InputError(f"{folder}: there is no such folder. Name a git repository.")
    try:
        store = git("-C", folder, "rev-parse", "--path-format=absolute", "--git-common-dir")
        subdirectory = git("-C", folder, "rev-parse", "--show-prefix").rstrip("\n")
    except LeaklabError as error:
        cause = str(error).splitlines()[-1].removeprefix("fatal: ")
        raise InputError(
            f"{folder}: is no git repository ({cause}). Name a clone, or a --package."
        ) from None
    start, end = _commit(folder, "--from", first), _commit(folder, "--to", last or "HEAD")
    listing = git("-C", folder, "rev-list", "--ancestry-path", "--parents", f"{start}..{end}")
    parents = {commit: others for commit, *others in map(str.split, listing.splitlines())}
    if end not in parents:
        raise InputError(
            f"--from {first} is no ancestor of {last or 'HEAD'}. Give the earlier commit first."
        )
    line = [end]
    while line[-1] != start:
        line.append(next(p for p in parents[line[-1]] if p in parents or p == start))
    log = ("-C", folder, "log", "--no-show-signature", "--format=%H %s")
    described = git(*log, "--ancestry-path", f"{start}..{end}") + git(*log, "-1", start)
    subjects = dict(entry.partition(" ")[::2] for entry in described.split("\n"))
    points = (
        Point(
            commit[:SHORT],
            Repository(store.rstrip("\n"), commit, subdirectory),
            f"{commit} {subdirectory}",
            "".join(filter(str.isprintable, subjects[commit])),
            commit,
        )
        for commit in reversed(line)
    )
    return Range(folder.resolve().name, "commit", tuple(points), {})


def _commit(folder: Path, flag: str, typed: str) -> str:
    try:
        words = ("rev-parse", "--verify", "--end-of-options", f"{typed}^{{commit}}")
        return git("-C", folder, *words).strip()
    except LeaklabError:
        raise InputError(
            f"{flag} {typed}: {folder} has no such commit, tag or branch. Check the name."
        ) from None
