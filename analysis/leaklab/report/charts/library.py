"""Bundle Vega, Vega-Lite and vega-embed into one script, from the installed package."""

import functools
from importlib.metadata import version
from pathlib import Path

import vl_convert
from markupsafe import Markup

from leaklab.environments import cache
from leaklab.errors import LeaklabError
from leaklab.files import hash_value, write_atomically

VEGA_LITE = "6.4"
_FILE = "vega.js"


@functools.cache
def chart_library() -> str:
    """Return the script, in a form that is safe inside a page."""
    return _cached_bundle().replace("</script", "<\\/script").replace("<!--", "\\x3C!--")


def inline_library() -> Markup:
    """Return the element that holds the script, for a page that stands alone."""
    return Markup(f"<script>{chart_library()}</script>")


def _cached_bundle() -> str:
    """Bundling takes seconds, which is half of a small report's time."""

    def store(folder: Path) -> None:
        write_atomically(folder / _FILE, _bundle())

    key = hash_value([version("vl-convert-python"), VEGA_LITE])[:16]
    try:
        with cache.in_use():
            return (cache.cached("charts", key, store) / _FILE).read_bytes().decode()
    except (OSError, LeaklabError):  # stored results render without a cache that can be written
        return _bundle()


def _bundle() -> str:
    return vl_convert.javascript_bundle(vl_version=VEGA_LITE)  # type: ignore[call-arg]
