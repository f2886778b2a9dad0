"""Note the line that starts each thread and task, and that hands each call to a thread pool."""

import importlib
import os
import sys
import threading
from contextlib import suppress
from typing import Any, Callable, Dict, List

_STANDARD = os.path.dirname(os.__file__) + "/"
_OURS = __file__.rpartition("probe/tracing/")[0]
# By id. Neither holds anything that the count of objects may see.
STARTED: Dict[int, str] = {}
_CALLERS: Dict[Any, Callable[..., Any]] = {}
TABLES: List[Any] = [STARTED, _CALLERS]


def follow() -> None:
    """Start to note where threads, tasks and pool calls come from."""
    _note_starts(threading.Thread, "start", lambda arguments, _: arguments[0])
    with suppress(Exception):  # the script's folder may hide a module that these need
        loop = importlib.import_module("asyncio").BaseEventLoop
        _note_starts(loop, "create_task", lambda _, task: task)
        _name_callers(importlib.import_module("concurrent.futures.thread").ThreadPoolExecutor)


def started(thing: object) -> str:
    """Return a clause that says where a thread or a task was started, or nothing."""
    place = STARTED.get(id(thing))
    return f", started at {place}" if place else ""


def _note_starts(owner: type, name: str, what: Callable[[Any, Any], object]) -> None:
    original = getattr(owner, name)

    def noting(*arguments: Any, **keywords: Any) -> Any:
        result = original(*arguments, **keywords)
        STARTED[id(what(arguments, result))] = sys.intern(", from ".join(map(_place, _callers())))
        return result

    setattr(owner, name, noting)


def _name_callers(pool: Any) -> None:
    """A pool's thread has no frame of the code that it works for. So it is given one."""
    original = pool.submit

    def submit(*arguments: Any, **keywords: Any) -> Any:
        callers = _callers()
        if callers and len(arguments) > 1 and type(arguments[0]) is pool:
            arguments = (arguments[0], _call_at(callers[0]), *arguments[1:])
        return original(*arguments, **keywords)

    pool.submit = submit


def _call_at(frame: Any) -> Callable[..., Any]:
    """A function that calls its first argument, with the frame's name, file and line."""
    key = file, line, name = frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name
    if key not in _CALLERS:
        name, names = name if name.isidentifier() else "call", {}  # type: ignore[var-annotated]
        source = "\n" * (line - 1) + f"def {name}(*a, **k): return a[0](*a[1:], **k)"
        exec(compile(source, file, "exec"), names)
        _CALLERS[key] = names[name]
    return _CALLERS[key]


def _callers() -> List[Any]:
    """The innermost frame outside the standard library, and if that is a package's, the user's."""
    found: List[Any] = []
    frame: Any = sys._getframe()
    while frame is not None:
        file = frame.f_code.co_filename
        is_package = "-packages/" in file
        if not file.startswith((_OURS, "<")) and (is_package or not file.startswith(_STANDARD)):
            found += [] if found and is_package else [frame]
            if not is_package:
                break
        frame = frame.f_back
    return found


def _place(frame: Any) -> str:
    file = frame.f_code.co_filename
    folders = [path for path in sys.path if path and file.startswith(f"{path}/")]
    below = file[len(max(folders, key=len)) + 1 :] if folders else file.rpartition("/")[2]
    return f"{below}:{frame.f_lineno}"
