"""Call a test again and again, and drop what pytest itself would keep from each call."""

import logging
import os
import shutil
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NoReturn

import pytest

from leaklab.plugin import HOST
from leaklab.plugin.rerunning import Rerun, tear_down

Action = Callable[[], object]
StepRunner = Callable[[Action], None]
_CAPTURES = ("capsys", "capsysbinary", "capfd", "capfdbinary", "capteesys")


def names_of(item: pytest.Item) -> list[str]:
    """Return a test's names below its file. Plugins add to a node's id, but not to these."""
    return [node.name for node in item.listchain() if node.path == item.path][1:]


class LoopPlugin:
    """A plugin that takes over pytest's loop. It ends the process before any report is written."""

    __name__ = HOST

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan
        self._failed = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        """Collect only the planned files, with no debugger and little output."""
        if "files" in self._plan:
            config.args, config.option.pyargs = self._plan["files"], False
        vars(config.option).update(usepdb=False, trace=False, verbose=-2)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Print a failure, and remember it."""
        if report.failed:
            self._failed = True
            print(f"\n{report.longreprtext}")

    def _silence_reporters(self, config: pytest.Config) -> None:
        """They would keep each call's subtests."""
        for reporter in config.hook.pytest_runtest_logreport.get_hookimpls():
            wraps = reporter.hookwrapper or getattr(reporter, "wrapper", False)  # from pluggy 1.1
            if not (wraps or reporter.plugin is self):
                reporter.function = lambda *_: None  # type: ignore[misc]


class Repeater(LoopPlugin):
    """Runs one test, as the probe's `run` bids."""

    def __init__(self, plan: dict[str, Any], run: StepRunner) -> None:
        super().__init__(plan)
        self._run = run
        self._item: Any = None

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        """Keep the test that is to be repeated."""
        if names_of(item) == self._plan["names"]:
            self._item = item

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> NoReturn:
        """Hand the test to the probe as its step, and end the process."""
        item, hook = self._item, session.config.hook
        if item is None:
            print("It was not collected again. Give its parameters ids that do not change.")
            os._exit(1)
        self._silence_reporters(session.config)
        if self._plan.get("with_fixtures"):
            self._run(Rerun(item))
            tear_down(item, None)
            os._exit(0)
        runtest = item.runtest

        def call() -> None:
            runtest()
            if self._failed:
                pytest.fail("A subtest failed.", pytrace=False)

        item.runtest = lambda: _repeated(item, call, self._run)
        hook.pytest_runtest_protocol(item=item, nextitem=None)
        os._exit(self._failed)


def _repeated(item: pytest.Item, call: Action, run: StepRunner) -> None:
    fixtures: dict[str, Any] = getattr(item, "funcargs", {})
    with ExitStack() as stack:
        resets = [*_log_resets(), *_fixture_resets(item, fixtures)]
        if "recwarn" not in fixtures:
            resets.append(stack.enter_context(warnings.catch_warnings(record=True)).clear)
        # It changes no filter, but makes Python forget which warnings it has shown.
        resets.append(lambda: warnings.simplefilter("default", append=True))
        properties = len(item.user_properties)

        def step() -> None:
            call()
            if getattr(item, "_excinfo", None):  # where pytest puts a unittest failure
                raise item._excinfo.pop(0).value  # type: ignore[attr-defined]
            del item.user_properties[properties:]
            for reset in resets:
                reset()

        roots = {f"fixture {name}": value for name, value in fixtures.items() if name != "request"}
        step.leaklab_roots = roots  # type: ignore[attr-defined]
        run(step)


def _log_resets() -> list[Action]:
    handlers: list[Any] = logging.getLogger().handlers
    return [h.clear for h in handlers if type(h).__name__ == "LogCaptureHandler"]


def _fixture_resets(item: pytest.Item, fixtures: dict[str, Any]) -> list[Action]:
    resets: list[Action] = [fixtures[name].readouterr for name in _CAPTURES if name in fixtures]
    if "recwarn" in fixtures:
        resets.append(fixtures["recwarn"].clear)
    # The test gets its own, so that the patches of other fixtures stay.
    if isinstance(fixtures.get("monkeypatch"), pytest.MonkeyPatch):
        fixtures["monkeypatch"] = pytest.MonkeyPatch()
        resets.append(fixtures["monkeypatch"].undo)
    if type(fixtures.get("mocker")).__name__ == "MockerFixture":
        fixtures["mocker"] = type(fixtures["mocker"])(item.config)
        resets.append(fixtures["mocker"].stopall)
    folder = fixtures.get("tmp_path")
    if isinstance(folder, Path) and not any(folder.iterdir()) and _is_pytests(item, folder):
        resets.append(lambda: _empty(folder))
    return resets


def _is_pytests(item: pytest.Item, folder: Path) -> bool:
    """A conftest may have given the name to a folder that is not ours to empty."""
    return folder.resolve().is_relative_to(Path(item.config.option.basetemp).resolve())


def _empty(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink()
