"""One call of the workflow: its hold on the output, and the end of its jobs when it ends."""

import os
import signal
import sys
import textwrap
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from leaklab.environments import cache
from leaklab.errors import EXIT_FAILED, LeaklabError, message_of
from leaklab.files import PARTIAL_FILES, folder_locked, hash_value, require_room, write_atomically
from leaklab.measure.process import cgroup
from leaklab.results.layout import Layout

CALL_VARIABLE, STARTER_VARIABLE = "LEAKLAB_CALL", "LEAKLAB_SNAKEMAKE"
"""A file that lasts as long as the call, and the id of the Snakemake that starts a job."""
ERROR_PREFIX = "leaklab: "
"""Marks our lines among Snakemake's."""
WORK = Path(".snakemake/leaklab")
_WATCH_S = 0.1


def work_folder(layout: Layout) -> Path:
    """For the logs and intermediate files of one output."""
    return WORK / hash_value(str(layout.root.resolve()))[:8]


def forced_file(layout: Layout) -> Path:
    """Lists the runs of a forced call until it succeeds, so that it can be resumed."""
    return work_folder(layout) / "forced.json"


def asked_file(layout: Layout) -> Path:
    """Tells `leaklab run` the cells that its settings came to."""
    return work_folder(layout) / "asked.json"


def show(line: str) -> None:
    """One write, so that the lines of parallel jobs stay whole. No run is lost over one."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), f"{line}\n".encode(errors="replace"))


@contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except (LeaklabError, OSError) as error:
        print(textwrap.indent(message_of(error), ERROR_PREFIX), file=sys.stderr, flush=True)
        sys.exit(getattr(error, "exit_code", EXIT_FAILED))


@contextmanager
def alone_in(layout: Layout) -> Iterator[None]:
    """In place of Snakemake's lock, which a killed run leaves behind."""
    layout.root.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            stack.enter_context(folder_locked(layout.root))
        except BlockingIOError:
            raise LeaklabError(
                f"{layout.root}: another run is writing it. Wait, or use --output."
            ) from None
        except OSError:  # some network file systems have no locks on folders
            pass
        for folder in (layout.root, layout.pages, *layout.results.glob("*/*/*")):
            for path in folder.glob(PARTIAL_FILES):
                path.unlink(missing_ok=True)
        yield


@contextmanager
def calling(layout: Layout) -> Iterator[None]:
    """Whatever jobs an earlier call has left end now, and this one's end with the block.

    Snakemake's own answer to SIGINT and SIGTERM is to wait for its jobs, and that can hang.
    """
    work = work_folder(layout)
    call = work / f"{uuid.uuid4().hex}.call"

    def interrupt(*_: object) -> None:
        call.unlink(missing_ok=True)
        raise KeyboardInterrupt

    with alone_in(layout), cache.in_use():
        for earlier in work.glob("*.call"):
            earlier.unlink()
        require_room(layout.root, Path.cwd())
        cgroup.delegated()
        write_atomically(call, "")
        os.environ[CALL_VARIABLE] = str(call.absolute())
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, interrupt)
        try:
            yield
        finally:
            call.unlink(missing_ok=True)


def end_with_the_call() -> None:
    """Interrupt this job once its call or its Snakemake is gone, which may be so already."""
    call, parent = Path(os.environ.get(CALL_VARIABLE, "/")), int(os.environ[STARTER_VARIABLE])

    def watch() -> None:
        while os.getppid() == parent and call.exists():
            time.sleep(_WATCH_S)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
