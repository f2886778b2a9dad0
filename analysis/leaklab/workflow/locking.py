"""Keep two calls from writing one report, and show the workflow's messages."""

import os
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from leaklab.errors import EXIT_FAILED, LeaklabError, message_of
from leaklab.files import PARTIAL_FILES, folder_lock, hash_value, require_disk_space
from leaklab.store.layout import Layout

# This marks leaklab's lines among Snakemake's.
ERROR_PREFIX = "leaklab: "
# This removes the progress bar, which is then drawn again below.
CLEAR_LINE = "\r\x1b[K"
WORK = Path(".snakemake/leaklab")


def work_folder(layout: Layout) -> Path:
    """Return the folder for the logs and intermediate files of one report."""
    return WORK / hash_value(str(layout.root.resolve()))[:8]


def show(line: str) -> None:
    """Print a line in one write, so that parallel jobs keep theirs whole. It never raises."""
    with suppress(OSError):
        os.write(1, f"{CLEAR_LINE * os.isatty(1)}{line}\n".encode(errors="replace"))


@contextmanager
def without_traceback() -> Iterator[None]:
    """Print an error of the block as a message, and exit with its code."""
    try:
        yield
    except (LeaklabError, OSError) as error:
        print(textwrap.indent(message_of(error), ERROR_PREFIX), file=sys.stderr, flush=True)
        sys.exit(getattr(error, "exit_code", EXIT_FAILED))


@contextmanager
def output_lock(layout: Layout) -> Iterator[None]:
    """Lock the report's folder. Unlike Snakemake's lock, this one ends with a killed holder."""
    layout.root.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(folder_lock(layout.root))
        except BlockingIOError:
            raise LeaklabError(
                f"{layout.root}: another run is writing it. Wait, or use --output."
            ) from None
        except OSError:  # some network file systems have no locks on folders
            pass
        for folder in (layout.root, layout.pages, *layout.results.glob("*/*/*")):
            for path in folder.glob(PARTIAL_FILES):
                path.unlink(missing_ok=True)
        require_disk_space(layout.root)
        yield
