"""One call of the workflow: its hold on the output, and the plan that all its processes share.

Jobs never plan for themselves. On a cluster they start later and on other machines, and would come
to other answers.
"""

import json
import os
import pickle
import shutil
import signal
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from leaklab.environments import cache
from leaklab.errors import LeaklabError
from leaklab.files import PARTIAL_FILES, folder_locked, hash_value, require_room, write_atomically
from leaklab.measure import cgroup
from leaklab.report.layout import Layout
from leaklab.workflow.plan import Plan

PLAN_VARIABLE = "LEAKLAB_PLAN"
STARTER_VARIABLE = "LEAKLAB_SNAKEMAKE"
"""Its process id. A job that asked for its parent would miss one that died as the job began."""
_WATCH_S = 0.1


@dataclass(frozen=True)
class State:
    """What the calls for one output keep beside it."""

    folder: Path

    @classmethod
    def of(cls, layout: Layout) -> "State":
        return cls(Path(".snakemake/leaklab", hash_value(str(layout.root.resolve()))[:8]))

    @property
    def logs(self) -> Path:
        return self.folder / "logs"

    @property
    def of_the_call(self) -> Path:
        """The plan, and what has failed. The next call empties it."""
        return self.folder / "call"

    @property
    def forced(self) -> Path:
        return self.folder / "forced.json"

    def note_error(self, message: str) -> None:
        with suppress(OSError), (self.of_the_call / "errors").open("a", encoding="utf-8") as stream:
            stream.write(f"{message}\n")

    def errors(self) -> str:
        """Of the jobs, each once."""
        with suppress(OSError):
            lines = (self.of_the_call / "errors").read_text("utf-8", "replace").splitlines(True)
            return "".join(dict.fromkeys(lines))
        return ""

    def forced_runs(self) -> set[str]:
        with suppress(OSError, ValueError):
            return set(json.loads(self.forced.read_bytes()))
        return set()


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
def calling(layout: Layout) -> Iterator[State]:
    """Whatever jobs an earlier call has left end now, and this one's end with the block."""
    state = State.of(layout)
    with alone_in(layout), cache.in_use():
        shutil.rmtree(state.of_the_call, ignore_errors=True)
        require_room(layout.root, Path.cwd())
        state.logs.mkdir(parents=True, exist_ok=True)
        cgroup.delegated()
        try:
            yield state
        finally:
            shutil.rmtree(state.of_the_call, ignore_errors=True)


def share(plan: Plan) -> Path:
    """With every process that starts from now on."""
    path = State.of(plan.layout).of_the_call / f"{uuid.uuid4().hex}.pickle"
    write_atomically(path, pickle.dumps(plan))
    os.environ[PLAN_VARIABLE] = str(path.absolute())
    return path


def shared_plan() -> Plan:
    try:
        plan: Plan = pickle.loads(Path(os.environ[PLAN_VARIABLE]).read_bytes())
    except (KeyError, FileNotFoundError):
        raise LeaklabError("The call that this job belongs to has ended.") from None
    return plan


def end_with_the_call() -> None:
    """Interrupt this job once its plan or the Snakemake that started it is gone."""
    plan, parent = Path(os.environ[PLAN_VARIABLE]), int(os.environ[STARTER_VARIABLE])

    def watch() -> None:
        while os.getppid() == parent and plan.exists():
            time.sleep(_WATCH_S)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
