"""Run a test again as pytest would, with new fixtures of its own, and keep nothing of the run.

pytest has no public way to do so. The private names here are those of pytest 7.4 to 9.
"""

import copy
import functools
import inspect
import shutil
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import call_and_report


class NotPassed(Exception):
    pass


class Rerun:
    def __init__(self, item: pytest.Item) -> None:
        self._item: Any = item
        sys.unraisablehook = lambda _: None  # pytest's would keep each, with its traceback
        self._import_folders = set(sys.path_importer_cache)
        self._properties = len(item.user_properties)
        doctest = getattr(item, "dtest", None)
        self._globals = copy.copy(doctest.globs) if doctest else None

    def __call__(self) -> None:
        item = self._item
        if hasattr(item, "_request") and not item._request:
            item._initrequest()
        if self._globals is not None:
            item.dtest.globs = dict(self._globals)
        with warnings.catch_warnings(record=True):
            _filter_warnings(item)
            reports = [call_and_report(item, "setup", False)]
            if reports[0].passed:
                reports.append(call_and_report(item, "call", False))
            fixtures = getattr(item, "funcargs", None) or {}
            folder = fixtures.get("tmp_path")
            definitions = [*getattr(getattr(item, "_request", None), "_fixture_defs", {}).values()]
            # The next is its parent, so that fixtures of a wider scope stay.
            reports.append(call_and_report(item, "teardown", False, nextitem=item.parent))
        if isinstance(folder, Path):
            _remove(folder, item.config._tmp_path_factory)
        self._forget(definitions)
        for report in reports:
            if not report.passed:
                lines = [line for line in report.longreprtext.splitlines() if line.strip()]
                errors = [line[1:].strip() for line in lines if line.startswith("E ")]
                raise NotPassed((errors or lines[-1:] or [report.outcome])[0][:100])

    def _forget(self, definitions: list[Any]) -> None:
        item = self._item
        if hasattr(item, "_request"):
            item._request, item.funcargs = False, None
        for folder in sys.path_importer_cache.keys() - self._import_folders:
            if not Path(folder).exists():
                del sys.path_importer_cache[folder]
        item._report_sections.clear()
        item.stash._storage = dict(item.stash._storage.items())  # its table grows as keys go
        del item.user_properties[self._properties :]
        if getattr(item, "cls", None) and (
            type(item) is pytest.Function or "_instance" in vars(item)
        ):
            vars(item).pop("_instance", None)
            item._obj = None
        of_nodes = [finalizers for finalizers, _ in item.session._setupstate.stack.values()]
        for finalizers in (*of_nodes, *(getattr(d, "_finalizers", []) for d in definitions)):
            finalizers[:] = _still_needed(finalizers)


def _remove(folder: Path, factory: Any) -> None:
    """So that the next run gets the same name. Python keeps each new one, as in its imports."""
    if folder.is_relative_to(factory.getbasetemp()):
        shutil.rmtree(folder, ignore_errors=True)
        getattr(factory, "_next_number", {}).clear()  # from pytest 9.2


def _still_needed(finalizers: list[Any]) -> list[Any]:
    """Each use of a fixture asks for its teardown again, of its node and of those it uses."""
    kept, seen = [], set()
    for finalizer in finalizers:
        function = finalizer.func if type(finalizer) is functools.partial else None
        fixture: Any = getattr(function, "__self__", None)
        if "_schedule_finalizers" in getattr(finalizer, "__qualname__", ""):  # in pytest 7
            fixture = inspect.getclosurevars(finalizer).nonlocals.get("fixturedef")
        if not hasattr(fixture, "cached_result"):
            kept.append(finalizer)
        elif fixture.cached_result is not None and id(fixture) not in seen:
            kept.append(finalizer)
            seen.add(id(fixture))
    return kept


def _filter_warnings(item: pytest.Item) -> None:
    """A test may count on the filters of the settings and of its marks."""
    from _pytest.config import apply_warning_filters, parse_warning_filter

    config = item.config
    apply_warning_filters(config.getini("filterwarnings"), config.option.pythonwarnings or [])
    for mark in item.iter_markers("filterwarnings"):
        for text in mark.args:
            warnings.filterwarnings(*parse_warning_filter(text, escape=False))


def tear_down(item: pytest.Item, next_item: pytest.Item | None) -> None:
    """End the fixtures that the next test does not share. The usual run reports their faults."""
    with suppress(Exception, pytest.fail.Exception):
        item.session._setupstate.teardown_exact(next_item)
