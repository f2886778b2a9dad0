"""The measured process of a leak test: pytest, with one test whose call is the probe's step."""

import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

Run = Callable[[Callable[[], None]], None]


def leaklab_host(run: Run) -> None:
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    sys.path[:] = plan["path"]
    import pytest

    from leaklab.plugin import HOST
    from leaklab.plugin.repeating import names_of, repeated

    class Host:
        __name__ = HOST
        item: Any = None
        failed = False

        @pytest.hookimpl(tryfirst=True)
        def pytest_configure(self, config: pytest.Config) -> None:
            config.args = [plan["file"]]
            vars(config.option).update(pyargs=False, usepdb=False, trace=False, verbose=-2)

        def pytest_itemcollected(self, item: pytest.Item) -> None:
            if names_of(item) == plan["names"]:
                self.item = item

        def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
            if not report.passed:
                self.failed = True
                print(f"\n{report.longreprtext}")

        @pytest.hookimpl(tryfirst=True)
        def pytest_runtestloop(self) -> NoReturn:
            item = self.item
            if item is None:
                print("It was not collected again. Give its parameters ids that do not change.")
            else:
                call = item.runtest
                item.runtest = lambda: repeated(item, call, run)
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=None)
            # Before any plugin writes a report of this run over the user's.
            os._exit(item is None or self.failed)

    os._exit(pytest.main(plan["words"], plugins=[Host()]))
