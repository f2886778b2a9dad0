"""What makes a test quick, and what keeps every test apart from how pytest was started."""

import signal

import pytest

# `make test` runs the tests that have none of these markers, and `make test-all` the others.
MARKERS = ("network", "browser", "workflow", "slow", "weekly")
MARKER_OF_FIXTURE = {
    "browser": "browser",
    "locked_case": "network",
    "small_report": "workflow",
    "published": "slow",
}


def pytest_configure():
    """Undo what `nohup` and a shell's `&` do: every child would inherit the ignored signals."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in MARKER_OF_FIXTURE.keys() & item.fixturenames:
            item.add_marker(MARKER_OF_FIXTURE[fixture])
        if not any(map(item.get_closest_marker, MARKERS)):
            item.add_marker("quick")
