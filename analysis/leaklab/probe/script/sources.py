"""Extract the Python from a script, a notebook or a Markdown file."""

import ast
import importlib.util
import json
import re
from typing import Any, List, Tuple

from ..text import decode_text

NOTEBOOKS, MARKDOWN = (".ipynb",), (".md", ".markdown")
TOP_LEVEL_AWAIT: int = getattr(ast, "PyCF_ALLOW_TOP_LEVEL_AWAIT", 0)
_CELL = "# In cell "
_FENCE = re.compile(r"([ >]*)(`{3,}|~{3,})\s*\{?\.?(\w*)[^`]*$")
_PYTHON = re.compile(r"i?py(thon)?3?$", re.IGNORECASE)
_LOOKS_LIKE_A_SCRIPT = re.compile(r"^\s*(import \w|from \S+ import |(for|while) .*:)", re.MULTILINE)
# Magics that only watch the code that they are given.
_WATCHING = r"(time|timeit|memit|prun|capture)\b"


class Unusable(ValueError):
    """Its text is a clause that has the file as its subject."""


def is_document(path: str) -> bool:
    """Tell whether a file is a notebook or Markdown."""
    return path.lower().endswith((*NOTEBOOKS, *MARKDOWN))


def source_of(path: str) -> str:
    """Return a file's Python. Markdown keeps its line numbers, and cells follow one another."""
    with open(path, "rb") as stream:
        saved = stream.read()
    if not is_document(path) and b"\0" not in saved:  # Python's own rules, with coding comments
        return importlib.util.decode_source(saved)
    text = decode_text(saved, "replace")
    if path.lower().endswith(NOTEBOOKS):
        return _from_notebook(text)
    return _from_markdown(text) if is_document(path) else text


def place_of(source: str, line: int) -> str:
    """Name a line by its number, and in a notebook by its cell too."""
    above = source.split("\n")[:line]
    cells = [at for at, text in enumerate(above, 1) if text.startswith(_CELL)]
    if not cells:
        return f"line {line}"
    return f"line {line - cells[-1]} of cell {above[cells[-1] - 1][len(_CELL) :]}"


def _parses(text: str) -> bool:
    try:
        compile(text, "", "exec", ast.PyCF_ONLY_AST | TOP_LEVEL_AWAIT, dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def _from_notebook(text: str) -> str:
    try:
        notebook: Any = json.loads(text)
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
        cells = ["".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "code"]
    except (ValueError, KeyError, TypeError, AttributeError):
        raise Unusable("is no notebook of format 4. Save it again from Jupyter") from None
    if language.lower() != "python":
        raise Unusable(f"is a notebook in {language}, and not in Python. Give a command after --")
    return "".join(f"{_CELL}{at}\n{_without_magics(cell)}\n" for at, cell in enumerate(cells, 1))


def _without_magics(cell: str) -> str:
    """Shell commands are not run: most of them install, into the environment under test."""
    if _parses(cell):
        return cell
    if re.match(rf"\s*%%(?!{_WATCHING})", cell):
        return ""
    cell = re.sub(rf"(?m)^([ \t]*)%{_WATCHING}( +-\w( ?\d+)?)* +", r"\1", cell)
    return re.sub(r"(?m)^([ \t]*)(%%?[a-z].*|![^=].*|[\w.]+\?\??)$", r"\1pass", cell)


def _from_markdown(text: str) -> str:
    lines = re.split("\r\n|\r|\n", text)
    blocks = [
        (first, "\n".join(block), bool(language))
        for first, language, block in _fenced(lines)
        if not language or _PYTHON.match(language)
    ]
    source = [""] * len(lines)
    for first, code, is_python in blocks:
        # Output and tracebacks are posted as Python too. A script with a typo must not pass so.
        is_script = _LOOKS_LIKE_A_SCRIPT.search(code) and "Traceback (most" not in code
        if is_script or (is_python and _parses(code)):
            kept = _without_magics(code).split("\n")
            source[first : first + len(kept)] = kept
    if not any(source):
        raise Unusable("has no fenced block of Python. Put the script between ```python and ```")
    return "\n".join(source)


def _fenced(lines: List[str]) -> List[Tuple[int, str, List[str]]]:
    """Each block's first index, its language, and its lines without a list's or quote's margin."""
    blocks: List[Tuple[int, str, List[str]]] = []
    opening = None
    for index, line in enumerate(lines):
        fence = _FENCE.match(line)
        if opening is None:
            opening = fence
            blocks += [(index + 1, fence.group(3), [])] if fence else []
        elif fence and fence.group(2).startswith(opening.group(2)) and not fence.group(3):
            opening = None
        else:
            margin = len(opening.group(1))
            blocks[-1][2].append(line[:margin].lstrip(" >") + line[margin:])
    return blocks
