"""Say where each file of a report folder lies."""

import os
import re
from pathlib import Path

from leaklab.errors import InputError

DEFAULT_OUTPUT = "reports/latest"
GENERATOR = '<meta name="generator" content="leaklab">'
_SAMPLES_HEADER = b"arm,time_s,kind,step,"
_COMMENT_START, _COMMENT_END = b"### leaklab: ", b"</sub>\n"
_MOST_COMMENT_BYTES = 2**22
CELL_FILE = "cell.json"
ATTEMPT_FILE = "attempt.json"
TRACE_SUFFIX = ".trace.json"
RUN_FILE = re.compile(
    r"(?P<stem>(?P<arm>[\w-]+)\.(?P<repeat>\d+)\.[0-9a-f]{10}-\d+)\.(json|csv|trace\.json)"
)
CHART_LIBRARY = "leaklab-charts.js"


class Layout:
    def __init__(self, root: Path) -> None:
        self.root, self.results, self.pages = root, root / "results", root / "cases"
        self.index, self.changes = root / "index.html", root / "changes.html"
        self.samples, self.verdicts = root / "samples.csv", root / "verdicts.csv"
        self.summary, self.history = root / "summary.json", root / "history.json"
        self.comment = root / "summary.md"
        self.details = root / "details" / "verdicts.json"
        self.junit = root / "exports" / "junit.xml"
        self.benchmark = root / "exports" / "github-action-benchmark.json"
        self.bencher = root / "exports" / "bencher.json"
        # This holds a folder of results for each cell that a changed case has replaced.
        self.replaced = root / "replaced"
        # All pages share one copy, since it is many times the size of a page.
        self.chart_library = self.pages / CHART_LIBRARY
        # `leaklab report` writes this, so that the workflow knows that the files are not its own.
        self.rendered_by_hand = root / ".rendered"

    @property
    def tables(self) -> list[Path]:
        """List the files that the aggregate step writes."""
        exports = [self.junit, self.benchmark, self.bencher]
        return [self.samples, self.verdicts, self.details, self.summary, *exports]

    def cell(self, case: str, scale: str, target: str) -> Path:
        """Return the folder of a cell's results."""
        return self.results / case / scale / target

    def page(self, case: str, scale: str) -> Path:
        """Return the page of a case at one scale."""
        return self.pages / f"{case}.{scale}.html"

    def address(self, case: str) -> Path:
        """Return the page that leads to a case at whichever scale the report has."""
        return self.pages / f"{case}.html"

    def badge(self, case: str) -> Path:
        """Return the file of a case's badge."""
        return self.pages / f"{case}.svg"

    def require_usable(self) -> None:
        """Raise InputError unless a report can be written here with no loss of a file."""
        nearest = next(path for path in (self.root, *self.root.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest}: is not a folder you can write to. Choose another output.")
        require_our_page(self.index)
        if not is_our_output(self.comment):
            require_our_page(self.comment)
        if self.index.exists() or any(self.results.glob(f"*/*/*/{CELL_FILE}")):
            return
        require_absent(*self.tables, self.history)


def require_absent(*paths: Path) -> None:
    """Raise InputError if any of these files exists."""
    for path in paths:
        if path.exists():
            raise InputError(f"{path}: is not leaklab's, and would be lost. Choose another output.")


def require_our_page(path: Path) -> None:
    """Raise InputError if the file holds anything but a page of leaklab's."""
    if not is_our_page(path) and path.exists() and path.stat().st_size:
        require_absent(path)


def trace_beside(run: Path) -> Path:
    """Return the file of an arm's trace, which is named after its first run."""
    return run.with_suffix(TRACE_SUFFIX)


def is_our_page(path: Path) -> bool:
    """Tell whether leaklab has written this page."""
    try:
        with path.open("rb") as stream:
            return GENERATOR.encode() in stream.read(1024)
    except OSError:
        return False


def is_our_output(path: Path) -> bool:
    """Tell whether --html, --markdown or --csv has written this file."""
    try:
        with path.open("rb") as stream:
            text = stream.read(_MOST_COMMENT_BYTES)
    except OSError:
        return False
    is_comment = text.startswith(_COMMENT_START) and text.endswith(_COMMENT_END)
    return is_comment or text.startswith(_SAMPLES_HEADER) or is_our_page(path)
