"""Where each file of a report folder lies."""

import os
import re
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Layout:
    root: Path

    @property
    def index(self) -> Path:
        return self.root / "index.html"

    @property
    def summary(self) -> Path:
        return self.root / "summary.json"

    @property
    def samples(self) -> Path:
        return self.root / "samples.csv"

    @property
    def verdicts(self) -> Path:
        return self.root / "verdicts.csv"

    @property
    def arms(self) -> Path:
        return self.root / "details" / "arms.csv"

    @property
    def trends(self) -> Path:
        return self.root / "details" / "trends.csv"

    @property
    def changes(self) -> Path:
        return self.root / "changes.html"

    @property
    def history(self) -> Path:
        return self.root / "history.json"

    @property
    def junit(self) -> Path:
        return self.root / "exports" / "junit.xml"

    @property
    def benchmark(self) -> Path:
        return self.root / "exports" / "github-action-benchmark.json"

    @property
    def bencher(self) -> Path:
        return self.root / "exports" / "bencher.json"

    @property
    def results(self) -> Path:
        return self.root / "results"

    @property
    def replaced(self) -> Path:
        """Holds a folder of results for each cell that a changed case has replaced."""
        return self.root / "replaced"

    @property
    def pages(self) -> Path:
        return self.root / "cases"

    @property
    def chart_library(self) -> Path:
        """One copy for all pages, since it is many times the size of one."""
        return self.pages / CHART_LIBRARY

    def cell(self, case: str, scale: str, target: str) -> Path:
        return self.results / case / scale / target

    def page(self, case: str, scale: str) -> Path:
        return self.pages / f"{case}.{scale}.html"

    def address(self, case: str) -> Path:
        """Leads to the case's page at whichever scale the report has."""
        return self.pages / f"{case}.html"

    def badge(self, case: str) -> Path:
        return self.pages / f"{case}.svg"

    @property
    def rendered_by_hand(self) -> Path:
        """`leaklab report` writes it, so that the workflow knows that the files are not its own."""
        return self.root / ".rendered"

    def require_usable(self) -> None:
        nearest = next(path for path in (self.root, *self.root.absolute().parents) if path.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            raise InputError(f"{nearest}: is not a folder you can write to. Choose another output.")
        require_our_page(self.index)
        if self.index.exists() or any(self.results.glob(f"*/*/*/{CELL_FILE}")):
            return
        require_absent(self.summary, self.samples, self.verdicts, self.arms)
        require_absent(self.trends, self.history, self.junit, self.benchmark, self.bencher)


def require_absent(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise InputError(f"{path}: is not leaklab's, and would be lost. Choose another output.")


def require_our_page(path: Path) -> None:
    if not is_our_page(path) and path.exists() and path.stat().st_size:
        require_absent(path)


def trace_beside(run: Path) -> Path:
    """An arm's trace is named after its first run, and so is replaced with it."""
    return run.with_suffix(TRACE_SUFFIX)


def is_our_page(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return GENERATOR.encode() in stream.read(1024)
    except OSError:
        return False


def is_our_output(path: Path) -> bool:
    """Whether --html, --markdown or --csv has written it."""
    try:
        with path.open("rb") as stream:
            text = stream.read(_MOST_COMMENT_BYTES)
    except OSError:
        return False
    is_comment = text.startswith(_COMMENT_START) and text.endswith(_COMMENT_END)
    return is_comment or text.startswith(_SAMPLES_HEADER) or is_our_page(path)
