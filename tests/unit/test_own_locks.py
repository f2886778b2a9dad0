"""The locks of the packages that leaklab fetches for itself. `make locks` renews them."""

import tomllib

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from small_cases import ROOT

from leaklab.environments.lockfile import Lock


def entries_of(name):
    lines = (ROOT / f"locks/{name}.txt").read_text().replace("\\\n", "").splitlines()
    parts = (line.split("--hash=sha256:") for line in lines)
    return [(Requirement(pin.strip()), hashes) for pin, *hashes in parts]


@pytest.mark.parametrize("name", ["cli", "memray"])
def test_every_package_has_one_version_and_hashes(name):
    entries = entries_of(name)
    assert len(entries) > 10
    for pin, hashes in entries:
        assert ([one.operator for one in pin.specifier], bool(hashes)) == (["=="], True), pin


def test_the_cli_lock_meets_the_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    for wanted in map(Requirement, extras["cli"]):
        pins = [pin for pin, _ in entries_of("cli") if pin.name == canonicalize_name(wanted.name)]
        versions = [one.version for pin in pins for one in pin.specifier]
        assert versions and all(map(wanted.specifier.contains, versions)), wanted


def test_heaptrack_has_a_lock_like_a_cases():
    lock = Lock.model_validate_json((ROOT / "locks/heaptrack.json").read_bytes())
    assert "heaptrack" in {package.name for package in lock.conda}
