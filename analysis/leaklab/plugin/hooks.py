"""Measure a marked test before its fixtures are set up here, and tell the result after its call.

So the test also runs once as it always does, with pytest's reports, coverage and debugger.
"""

import pytest

from leaklab.errors import LeaklabError
from leaklab.plugin import MARKER
from leaklab.plugin.checking import LeakCheck, check
from leaklab.plugin.marker import options_of

_CHECK = pytest.StashKey[LeakCheck]()


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Measure a marked test, and keep the outcome."""
    markers = list(item.iter_markers(MARKER))
    if not markers or item.config.getoption("setuponly", False):
        return
    try:
        item.stash[_CHECK] = check(item, options_of(markers, item.config))
    except LeaklabError as error:
        item.stash[_CHECK] = LeakCheck("fail", str(error))


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Fail or skip a marked test as its measurement says, once it has passed by itself."""
    if (found := item.stash.get(_CHECK, None)) is None:
        return
    item.user_properties.append(("leaklab", found.text.partition("\n")[0]))
    if found.outcome == "fail":
        pytest.fail(found.text, pytrace=False)
    if found.outcome == "skip":
        pytest.skip(found.text)
