"""Build a release from its source, with patches to its compiled code and without them."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.installers.index import Indexes
from leaklab.environments.installers.settings import IndexSettings
from leaklab.environments.patches import Diff, patch_all
from leaklab.environments.sources import Project
from leaklab.environments.wheels import LocalWheel, Say, wheel_of
from leaklab.errors import InputError, LeaklabError
from leaklab.files import hash_value


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    indexes: IndexSettings

    def source(self, diffs: Sequence[Diff], say: Say) -> Path:
        """Return the folder of its source, with these patches."""
        pin = f"{self.name}=={self.version}"

        def make(folder: Path) -> None:
            say(f"fetching the source of {pin}")
            with tempfile.TemporaryDirectory(dir=folder) as downloads:
                Indexes(self.indexes).unpack_source(pin, folder / self.name, Path(downloads))
            patch_all(diffs, folder / self.name, say)

        key = hash_value([pin, [diff.text for diff in diffs]])[:16]
        return cache.cached("wheels", key, make) / self.name

    def wheel(self, diffs: Sequence[Diff], python: Path, say: Say) -> LocalWheel:
        """Build it with these patches."""
        return replace(wheel_of(Project(self.source(diffs, say)), python, say), origin="source")


def release_for(
    diffs: Sequence[Diff], versions: Mapping[str, str], indexes: IndexSettings, say: Say
) -> Release:
    """Return the first of these releases whose source takes the patches."""
    errors = []
    for name, version in versions.items():
        release = Release(name, version, indexes)
        try:
            release.source(diffs, say)
        except LeaklabError as error:
            errors.append(error)
        else:
            return release
    if errors:
        raise errors[0]
    raise InputError(
        f"{diffs[0].name}: changes compiled code, which needs a release's source. "
        "Name the release as name==1.2, or apply the patch to your checkout and name that."
    )
