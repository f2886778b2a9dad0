"""Take what is private to a machine out of text that will be stored or published."""

import re
from collections.abc import Mapping
from pathlib import Path

from leaklab.masking import mask

_RULES = (
    (re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f]"), ""),
    (re.compile(r"\b[a-z][a-z0-9+.-]{0,20}://(?:<secret>|[^\s'\"<>)`])+", re.IGNORECASE), "<url>"),
    # Of any other absolute path, the last part says enough.
    (re.compile(r"(?<![\w>./)\]])(?:/[\w.+@~-]+)+/(?=[\w.+@~-])"), "<path>/"),
)


def scrub(text: str, places: Mapping[str, Path]) -> str:
    """Replace each place by `<its name>`, and drop other paths, addresses and secrets."""
    text = mask(text)
    known = {"home": Path.home(), "cwd": Path.cwd(), **places}
    for name, path in sorted(known.items(), key=lambda item: -len(str(item[1]))):
        if len(path.parts) > 1:
            text = re.sub(rf"(?<![\w/]){re.escape(str(path))}(?![\w-])", f"<{name}>", text)
    for pattern, replacement in _RULES:
        text = pattern.sub(replacement, text)
    return text


def public(text: str) -> str:
    """Scrub a text that has no known places in it."""
    return scrub(text, {})
