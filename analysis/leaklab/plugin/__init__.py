"""The pytest plugin. Every run of pytest imports this file, and only a marked test the others."""

import pytest

MARKER = "no_leak"
HOST = "leaklab-host"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leaklab")
    group.addoption("--no-leaklab", action="store_true", help="run leak tests as ordinary tests")
    parser.addini("leaklab_budget", "the time for repeating each leak test (default: 20s)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        f"{MARKER}(allow=0, budget=20, steps=None, memory=None): repeat the test in a process of "
        "its own, and fail it if it leaks more than `allow` bytes per call.",
    )


def pytest_collection_finish(session: pytest.Session) -> None:
    config = session.config
    if config.getoption("no_leaklab") or config.pluginmanager.has_plugin(HOST):
        return
    if any(item.get_closest_marker(MARKER) for item in session.items):
        from leaklab.plugin import hooks

        config.pluginmanager.register(hooks)
