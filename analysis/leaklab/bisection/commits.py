"""The commits of a local git repository, between two of them. It is only ever read."""

from pathlib import Path

from leaklab.bisection.model import Point, Range
from leaklab.environments.git import SHORT, Clone, git, log
from leaklab.environments.sources import project_at
from leaklab.errors import InputError


def commits(folder: Path, first: str, last: str | None) -> Range:
    """One line of descent, by first parents where it can, so a merged branch is one step."""
    clone = Clone.at(folder)
    oldest, end = clone.commit("--from", first), clone.commit("--to", last or "HEAD").hash
    start = oldest.hash
    listing = git("-C", folder, "rev-list", "--ancestry-path", "--parents", f"{start}..{end}")
    parents = {commit: others for commit, *others in map(str.split, listing.splitlines())}
    if end not in parents:
        raise InputError(
            f"--from {first} is no ancestor of {last or 'HEAD'}. Give the earlier commit first."
        )
    line = [end]
    while line[-1] != start:
        line.append(next(p for p in parents[line[-1]] if p in parents or p == start))
    known = {c.hash: c for c in (oldest, *log(folder, "--ancestry-path", f"{start}..{end}"))}
    points = (
        Point(
            commit[:SHORT],
            project_at(clone, known[commit]),
            f"{commit} {clone.subdirectory}",
            known[commit],
        )
        for commit in reversed(line)
    )
    return Range(folder.resolve().name, "commit", tuple(points), {})
