"""Measure a marked test before its fixtures are set up here, and tell the result after its call.

So the test also runs once as it always does, with pytest's reports, coverage and debugger.
"""

import pytest

from leaklab.errors import LeaklabError
from leaklab.plugin import MARKER
from leaklab.plugin.judging import Ruling, judge
from leaklab.plugin.marker import options_of

_RULING = pytest.StashKey[Ruling]()


def pytest_runtest_setup(item: pytest.Item) -> None:
    markers = list(item.iter_markers(MARKER))
    if not markers or item.config.getoption("setuponly", False):
        return
    try:
        item.stash[_RULING] = judge(item, options_of(markers, item.config))
    except LeaklabError as error:
        item.stash[_RULING] = Ruling("fail", str(error))


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    if (ruling := item.stash.get(_RULING, None)) is None:
        return
    item.user_properties.append(("leaklab", ruling.text.partition("\n")[0]))
    if ruling.outcome == "fail":
        pytest.fail(ruling.text, pytrace=False)
    if ruling.outcome == "skip":
        pytest.skip(ruling.text)
