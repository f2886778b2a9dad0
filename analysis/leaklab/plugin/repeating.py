"""Call a test again and again, and drop what pytest itself would keep from each call."""

import logging
import shutil
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

Action = Callable[[], object]
_CAPTURES = ("capsys", "capsysbinary", "capfd", "capfdbinary", "capteesys")


def names_of(item: pytest.Item) -> list[str]:
    """Below its file. Plugins add to a node's id, and leave these alone."""
    return [node.name for node in item.listchain() if node.path == item.path][1:]


def repeated(item: pytest.Item, call: Action, run: Callable[[Callable[[], None]], None]) -> None:
    fixtures: dict[str, Any] = getattr(item, "funcargs", {})
    with ExitStack() as stack:
        resets = [*_log_resets(), *_fixture_resets(item, fixtures)]
        if "recwarn" not in fixtures:
            resets.append(stack.enter_context(warnings.catch_warnings(record=True)).clear)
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
