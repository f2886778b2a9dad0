"""List a package's files on the indexes. uv says where to look, and unearth reads the pages."""

import logging
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from packaging.requirements import Requirement
from packaging.version import Version

from leaklab.environments.installers.settings import IndexSettings, address
from leaklab.environments.installers.uv import NO_SETTINGS, PRINT_INDEXES, settings_for, uv
from leaklab.errors import LeaklabError
from leaklab.files import hash_file

if TYPE_CHECKING:
    from unearth import Package, PackageFinder


class Indexes:
    """Those that uv will install from."""

    def __init__(self, first: IndexSettings = NO_SETTINGS) -> None:
        python = Path(sys.executable)
        places: dict[str, list[str]] = {}
        for line in filter(None, uv(python, *PRINT_INDEXES, indexes=first).splitlines()):
            flag, _, place = line.partition(" ")
            # Only uv's own file can have left a path relative.
            places.setdefault(flag, []).append(address(place, _folder_of_uvs_file()))
        self.indexes = [*places.get("--extra-index-url", ()), *places.get("--index-url", ())]
        self.find_links = places.get("--find-links", [])
        shown = uv(python, *PRINT_INDEXES, "--show-settings", indexes=first)
        self._takes_all = "index_strategy: Unsafe" in shown
        trusted = re.findall(r'host: "(.+)",\s+port: (?:None|Some\(\s*(\d+))', shown)
        self._trusted_hosts = [f"{host}:{port}" if port else host for host, port in trusted]
        # uv takes plain HTTP from any host.
        urls = map(urlsplit, (*self.indexes, *self.find_links))
        self._trusted_hosts += [u.netloc.rpartition("@")[2] for u in urls if u.scheme == "http"]
        if certificates := settings_for(python, first).certificates:
            os.environ["SSL_CERT_FILE"] = certificates

    def files_of(self, name: str) -> list["Package"]:
        """List a package's files. Like uv, this stops by default at the first index with any."""
        from unearth import PackageFinder  # slow to import

        def listed(**places: list[str]) -> list["Package"]:
            finder = PackageFinder(
                **places,  # type: ignore[arg-type]
                trusted_hosts=self._trusted_hosts,
                ignore_compatibility=True,
            )
            return [*finder.find_all_packages(name, allow_yanked=True)]

        files: list[Package] = []
        with _asking(f"The releases of {name} cannot be listed"):
            for index in self.indexes:
                files += listed(index_urls=[index])
                if not files and index.startswith("file:"):  # it may be a flat one
                    files += listed(find_links=[index])
                if files and not self._takes_all:
                    break
            return files + (listed(find_links=self.find_links) if self.find_links else [])

    def files_for(self, pin: str) -> list["Package"]:
        """List the files of the release that a pin names."""
        wanted = Requirement(pin)
        return [
            file
            for file in self.files_of(wanted.name)
            if wanted.specifier.contains(file.version or "0", prereleases=True)
        ]

    @property
    def _fetcher(self) -> "PackageFinder":
        from unearth import PackageFinder

        return PackageFinder(index_urls=self.indexes, trusted_hosts=self._trusted_hosts)

    def unpack_source(self, pin: str, folder: Path, downloads: Path) -> None:
        """Download the source archive of a pinned release, and unpack it into a folder."""
        link = next((file.link for file in self.files_for(pin) if not file.link.is_wheel), None)
        if link is None:
            raise LeaklabError(
                f"{pin} has no source archive on the index. "
                "Apply the patch to a checkout, and name it."
            )
        with _asking(f"The source of {pin} cannot be fetched"):
            self._fetcher.download_and_unpack(link, folder, downloads)

    def sha256_of(self, url: str) -> str:
        """Download a file and hash it, for an index that gives no SHA-256."""
        from unearth import Link
        from unearth.preparer import download_link

        link = Link(url)
        with tempfile.TemporaryDirectory() as name, _asking(f"{link.filename} cannot be fetched"):
            return hash_file(download_link(self._fetcher.session, link, Path(name)))


def _folder_of_uvs_file() -> Path:
    named = os.environ.get("UV_CONFIG_FILE")
    home = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(named).absolute().parent if named else home / "uv"


class _Complaints(logging.Handler):
    """unearth logs an index that it cannot read, and goes on."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.lines: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        if not any(word in record.getMessage() for word in ("(404)", "No such file")):
            self.lines.append(record.getMessage())


@contextmanager
def _asking(failure: str) -> Iterator[None]:
    complaints, log = _Complaints(), logging.getLogger("unearth")
    log.addHandler(complaints)
    try:
        yield
    except Exception as error:  # those of an HTTP library that is unearth's own choice
        complaints.lines.append(str(error) or type(error).__name__)
    finally:
        log.removeHandler(complaints)
    if complaints.lines:
        raise LeaklabError(
            f"{failure}: {complaints.lines[0]}\nCheck the network and the package index."
        )


def newest_version(package: str) -> Version:
    """Return the newest version that is not yanked, and no pre-release if that can be had."""
    files = (file for file in Indexes().files_of(package) if not file.link.is_yanked)
    versions = {Version(file.version or "0") for file in files}
    if not versions:
        raise LeaklabError(f"The package index has no {package}. Check the name.")
    return max(versions, key=lambda version: (not version.is_prerelease, version))
