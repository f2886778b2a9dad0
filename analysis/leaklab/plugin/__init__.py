"""Register the pytest plugin. Every run of pytest imports this file, and few the others."""

import importlib.util
from typing import Any

import pytest

MARKER = "no_leak"
HOST = "leaklab-host"


def pytest_addoption(parser: pytest.Parser) -> None:
    """Add the plugin's flags and its setting."""
    group = parser.getgroup("leaklab")
    group.addoption("--no-leaklab", action="store_true", help="run leak tests as ordinary tests")
    group.addoption(
        # pytest-leaks has the short name, and a second one would end every run of pytest.
        *(() if importlib.util.find_spec("pytest_leaks") else ("--leaks",)),
        "--find-leaks",
        action="store_true",
        dest="find_leaks",
        help="after the tests, find those that leak",
    )
    group.addoption("--leaks-baseline", metavar="FILE", help="fail only on leaks not in FILE")
    group.addoption("--leaks-update", action="store_true", help="write the baseline; do not fail")
    group.addoption("--leaks-time", metavar="SECONDS", help="the time for measuring suspects")
    parser.addini("leaklab_budget", "the time for repeating each leak test (default: 20s)")


def pytest_configure(config: pytest.Config) -> None:
    """Declare the marker, and start the search for leaks if it was asked for."""
    config.addinivalue_line(
        "markers",
        f"{MARKER}(allow=0, budget=20, steps=None, memory=None): repeat the test in a process of "
        "its own, and fail it if it leaks more than `allow` bytes per call.",
    )
    option = config.option
    wanted = option.find_leaks or option.leaks_baseline or option.leaks_update
    is_a_helper = config.pluginmanager.has_plugin(HOST) or hasattr(config, "workerinput")
    if wanted and not (option.no_leaklab or is_a_helper):
        from leaklab.plugin.suite import Suite

        config.pluginmanager.register(Suite(config))


def pytest_collection_finish(session: pytest.Session) -> None:
    """Load the hooks that measure marked tests, if any test is marked."""
    config = session.config
    if config.getoption("no_leaklab") or config.pluginmanager.has_plugin(HOST):
        return
    if any(item.get_closest_marker(MARKER) for item in session.items):
        from leaklab.plugin import hooks

        config.pluginmanager.register(hooks)


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Show why a leak test was skipped, which pytest does only on request.

    This is not in `hooks`, which xdist's controller never registers, since it collects nothing.
    """
    for report in terminalreporter.stats.get("skipped", ()):
        for name, text in getattr(report, "user_properties", ()):
            if name == "leaklab" and text.startswith("Inconclusive"):
                terminalreporter.write_line(f"leaklab: {report.nodeid}: {text}")
