"""Find where the user gets packages from, and express that in the variables that uv reads.

uv finds its user's and system's files itself. It reads none of pip's, and it is run away from the
working folder, whose project could override versions. So these are handed to it.
"""

import configparser
import os
import re
import sys
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import platformdirs

from leaklab.errors import LeaklabError
from leaklab.probe.text import decode_text

_PIP_OPTIONS = ("index-url", "extra-index-url", "find-links", "trusted-host", "no-index", "cert")


@dataclass(frozen=True)
class IndexSettings:
    index: str = ""
    extra_indexes: list[str] = field(default_factory=list)
    find_links: list[str] = field(default_factory=list)
    trusted_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    strategy: str = ""
    certificates: str = ""
    prereleases: str = ""

    def __or__(self, weaker: "IndexSettings") -> "IndexSettings":
        """Lists add up. Of the rest, this one's stands."""
        pairs = zip(vars(self).values(), vars(weaker).values(), strict=True)
        both: list[Any] = [a + b if isinstance(a, list) else a or b for a, b in pairs]
        return IndexSettings(*both)

    @property
    def variables(self) -> dict[str, str]:
        variables = {
            "UV_DEFAULT_INDEX": self.index,
            "UV_INDEX": " ".join(self.extra_indexes),
            "UV_FIND_LINKS": ",".join(self.find_links),
            "UV_INSECURE_HOST": " ".join(self.trusted_hosts),
            "UV_INDEX_STRATEGY": self.strategy,
            "SSL_CERT_FILE": self.certificates,
            "UV_PRERELEASE": self.prereleases,
        }
        return {name: value for name, value in variables.items() if value}


def address(place: str, folder: Path) -> str:
    """Return a URL as it is, and a path from that folder as a URL."""
    return place if "://" in place else (folder / Path(place).expanduser()).resolve().as_uri()


def uv_settings() -> IndexSettings:
    """Return the settings in uv's variables and in the working folder's project."""
    here, given = Path.cwd(), os.environ.get

    def index(text: str) -> str:
        name = (re.match(r"[\w.-]+=", text) or [""])[0]
        place = text.removeprefix(name)
        is_a_name = not name and "/" not in place and not Path(place).exists()
        return name + (place if is_a_name else address(place, here))

    main = given("UV_DEFAULT_INDEX") or given("UV_INDEX_URL")
    return IndexSettings(
        index(main) if main else "",
        [*map(index, f"{given('UV_INDEX', '')} {given('UV_EXTRA_INDEX_URL', '')}".split())],
        [address(place, here) for place in given("UV_FIND_LINKS", "").split(",") if place],
        given("UV_INSECURE_HOST", "").split(),
        strategy=given("UV_INDEX_STRATEGY", ""),
        certificates=given("SSL_CERT_FILE", "") and str(here / given("SSL_CERT_FILE", "")),
    ) | _of_the_project(here)


def _of_the_project(start: Path) -> IndexSettings:
    """The nearest uv.toml, or pyproject.toml with a `tool.uv`, as uv would find it."""
    if os.environ.get("UV_CONFIG_FILE") or _is_on(os.environ.get("UV_NO_CONFIG", "")):
        return IndexSettings()
    for folder in (start, *start.parents):
        for path in filter(os.path.isfile, (folder / "uv.toml", folder / "pyproject.toml")):
            try:
                table = tomllib.loads(decode_text(path.read_bytes()))
                table = table if path.name == "uv.toml" else table.get("tool", {}).get("uv")
                if table is not None:
                    return _of_table(table.get("pip", {}), folder) | _of_table(table, folder)
            except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
                if path.name == "uv.toml":  # uv too passes over a pyproject.toml
                    raise LeaklabError(f"{path}: cannot be read ({error}). Correct it.") from None
    return IndexSettings()


def _of_table(table: Mapping[str, Any], folder: Path) -> IndexSettings:
    def places(key: str) -> list[str]:
        return [address(place, folder) for place in table.get(key, [])]

    main: list[str] = []
    extra: list[str] = []
    flat = []
    for index in table.get("index", []):
        url = address(index["url"], folder)
        named = f"{index['name']}={url}" if "name" in index else url
        if index.get("explicit"):
            continue
        if index.get("format") == "flat":
            flat.append(url)
        else:
            (main if index.get("default") else extra).append(named)
    main += [address(table["index-url"], folder)] if "index-url" in table else []
    return IndexSettings(
        next(iter(main), ""),
        extra + places("extra-index-url"),
        flat + places("find-links"),
        [*table.get("allow-insecure-host", [])],
        table.get("no-index", False),
        table.get("index-strategy", ""),
    )


def pip_settings() -> IndexSettings:
    """Return the settings in pip's variables and files."""
    found, here = _pip_options(), Path.cwd()
    # pip passes over a folder that is not there, and uv fails.
    links = [
        place
        for place in found["find-links"].split()
        if "://" in place or Path(place).expanduser().exists()
    ]
    return IndexSettings(
        found["index-url"] and address(found["index-url"], here),
        [address(place, here) for place in found["extra-index-url"].split()],
        [address(place, here) for place in links],
        found["trusted-host"].split(),
        _is_on(found["no-index"]),
        certificates=found["cert"] and str(here / Path(found["cert"]).expanduser()),
    )


def _pip_options() -> dict[str, str]:
    config = configparser.ConfigParser(interpolation=None, strict=False)
    config.optionxform = lambda optionstr: optionstr.lower().replace("_", "-")  # type: ignore[method-assign]
    named = os.environ.get("PIP_CONFIG_FILE", "")
    paths = [
        platformdirs.site_config_path("pip") / "pip.conf",
        Path("/etc/pip.conf"),
        Path.home() / ".pip" / "pip.conf",
        platformdirs.user_config_path("pip") / "pip.conf",
        Path(sys.prefix, "pip.conf"),
        Path(named or os.devnull),
    ]
    try:
        for path in filter(lambda path: os.access(path, os.R_OK) and named != os.devnull, paths):
            config.read_string(decode_text(path.read_bytes()), str(path))
    except (configparser.Error, UnicodeDecodeError) as error:
        raise LeaklabError(f"pip's settings cannot be read: {error}") from None
    return {
        option: (
            os.environ.get(f"PIP_{option.upper().replace('-', '_')}")
            or config.get("install", option, fallback="")
            or config.get("global", option, fallback="")
        ).strip()
        for option in _PIP_OPTIONS
    }


def _is_on(text: str) -> bool:
    return text.lower() in ("1", "y", "yes", "t", "true", "on")
