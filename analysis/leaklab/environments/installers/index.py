"""Ask the package index for what uv does not tell."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from packaging.version import Version

from leaklab.environments.installers.uv import mirror_settings
from leaklab.errors import LeaklabError

if TYPE_CHECKING:
    from unearth import PackageFinder


def package_finder() -> "PackageFinder":
    """It looks where uv will install from."""
    from unearth import PackageFinder  # slow to import

    settings = mirror_settings() | dict(os.environ)
    if certificates := settings.get("SSL_CERT_FILE"):
        os.environ["SSL_CERT_FILE"] = certificates
    main = settings.get("UV_DEFAULT_INDEX") or settings.get("UV_INDEX_URL")
    finder = PackageFinder(index_urls=[main] if main else [], ignore_compatibility=True)
    for index in " ".join(settings.get(n, "") for n in ("UV_INDEX", "UV_EXTRA_INDEX_URL")).split():
        name, _, address = index.partition("=")
        finder.add_index_url(index if "/" in name else address)
    for place in filter(None, settings.get("UV_FIND_LINKS", "").split(",")):
        finder.add_find_links(place)
    return finder


def newest_version(package: str) -> Version:
    """Of those that are neither withdrawn nor a pre-release."""
    try:
        found = package_finder().find_matches(package, allow_yanked=False)
        return max(Version(match.version or "0") for match in found)
    except Exception as error:  # those of an HTTP library that is unearth's own choice
        raise LeaklabError(f"The releases of {package} cannot be listed: {error}") from None


def unpack_source(pin: str, folder: Path, downloads: Path) -> None:
    finder = package_finder()
    try:
        links = (package.link for package in finder.find_matches(pin, allow_yanked=True))
        if link := next((link for link in links if not link.is_wheel), None):
            finder.download_and_unpack(link, folder, downloads)
    except Exception as error:  # those of an HTTP library that is unearth's own choice
        raise LeaklabError(f"The source of {pin} cannot be fetched: {error}") from None
    if link is None:
        raise LeaklabError(
            f"{pin} has no source archive on the index. Apply the patch to a checkout, and name it."
        )
