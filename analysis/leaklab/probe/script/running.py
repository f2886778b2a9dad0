"""Compile a script and start it: imported for its step(), or as it is, with calls in its loop."""

import ast
import builtins
import importlib.machinery
import importlib.util
import itertools
import linecache
import os
import sys
import threading
import types
from contextlib import suppress
from typing import Any, Callable, Dict, Iterator

from .loops import Loops, has_step, is_endless
from .sources import TOP_LEVEL_AWAIT, Unusable, is_document, place_of, source_of

# A built-in, so that the script's own names stay as they are.
HOOKS = "_leaklab_passes"
CO_COROUTINE = 0x80
# No process has these ids. The supervisor takes a signal to one as a message, and answers it.
FIRST_PASS, MAY_GO_ON = 2**31 - 1, 2**31 - 2
UNWATCHED = "this machine does not show whether its passes change files or call other programs"


class Stopped(BaseException):
    """Leaves the script through its `finally` blocks."""


def wait_for_threads() -> None:
    """Wait as Python does at a script's end. A join would wait for ever on an idle pool."""
    threading._shutdown()  # type: ignore[attr-defined]


class CompiledScript:
    def __init__(self, path: str) -> None:
        """Raises Unusable."""
        self.path, self.source = path, ""
        self._flags = TOP_LEVEL_AWAIT if is_document(path) else 0
        self.loop: Dict[str, Any] = {}
        self._forced = False
        try:
            self.source = source_of(path)
            self._tree: Any = self._compile(self.source, ast.PyCF_ONLY_AST)
            self._code = self._compile(self._tree)
        except Unusable:
            raise
        except (SyntaxError, ValueError) as error:
            line = getattr(error, "lineno", None)
            raise Unusable(
                "has a syntax error{} for Python {}.{}: {}. Correct it".format(
                    f" at {self.place(line)}" if line else "",
                    *sys.version_info[:2],
                    getattr(error, "msg", error),
                )
            ) from None
        if is_document(path):
            linecache.cache[path] = (0, None, self.source.splitlines(True), path)
            vars(builtins).setdefault("display", print)

    def _compile(self, source: Any, flags: int = 0) -> Any:
        return compile(source, self.path, "exec", flags | self._flags, dont_inherit=True)

    def place(self, line: int) -> str:
        """Name a line as the reader would look for it."""
        return place_of(self.source, line)

    @property
    def has_step(self) -> bool:
        return has_step(self._tree)

    @property
    def has_an_endless_loop(self) -> bool:
        loop = Loops(self._tree).choose(0)[0]
        return loop is not None and is_endless(loop)

    def take_loop(self, line: int, forced: bool) -> bool:
        """Put calls into its loop, if it has one. A `forced` loop goes on even if unsafe."""
        loops = Loops(self._tree)
        loop, others = loops.choose(line)
        if loop is None:
            return False
        objection, is_possible = loops.why_not_longer(loop)
        self.loop = {
            "line": loop.lineno,
            "place": self.place(loop.lineno),
            "text": self.source.split("\n")[loop.lineno - 1].strip().rstrip(":")[:60],
            "others": [other.lineno for other in others],
            "objection": objection,
            "can_go_on": is_possible,
        }
        self._forced = forced
        goes_on = is_possible and (forced or not objection)
        _add_calls(self._tree, loop, goes_on, loop in loops.inner)
        self._code = self._compile(self._tree)
        return True

    def run_steps(self, run: Callable[[Any], None]) -> None:
        """Import it under its own name, so that spawned children can import it too.

        One that must be in control, as pytest must, has `leaklab_host(run)` and gives it its step.
        """
        names: Dict[str, Any] = {}
        # A script that cannot have a step() is not started: it might never end.
        if {"step", "leaklab_host"} & set(self._code.co_names) or ("*",) in self._code.co_consts:
            name = os.path.splitext(os.path.basename(self.path))[0]
            names = self._execute("reproduction" if name in sys.modules else name)
        if "leaklab_host" in names:
            names["leaklab_host"](run)
        elif callable(names.get("step")):
            run(names["step"])
        else:
            raise Unusable(
                "has no `def step():`, and no loop that it runs. Put the suspect work in one, or "
                "measure the script as it is with --every SECONDS or --match PATTERN"
            )

    def run_as_main(self) -> None:
        """Run it as `python script.py` would."""
        self._execute("__main__")

    def _execute(self, name: str) -> Dict[str, Any]:
        self._tree = None  # a census would count it
        loader = importlib.machinery.SourceFileLoader(name, self.path)
        spec = importlib.util.spec_from_file_location(name, self.path, loader=loader)
        assert spec is not None
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        if name == "__main__":
            module.__spec__ = None
        if self._code.co_flags & CO_COROUTINE:
            import asyncio

            asyncio.run(types.FunctionType(self._code, vars(module))())
        else:
            exec(self._code, vars(module))
        return vars(module)

    def run_loop(self, passed: Callable[[], None], ended: Callable[[bool], None]) -> None:
        """Run it, and call `passed` before each pass and `ended` after the last.

        Either may raise Stopped.
        """
        passes = vars(builtins)[HOOKS] = _Passes(self.loop, passed, ended, self._forced)
        try:
            try:
                self.run_as_main()
                wait_for_threads()
            except SystemExit as error:
                if error.code or os.getpid() != passes.pid:
                    raise
            except Exception as error:
                if "written_passes" not in self.loop:
                    raise
                # The script was never meant to get this far, so it is not at fault.
                self.loop["objection"] = f"a further pass raised {type(error).__name__}"
                self.loop["can_go_on"] = False
            if not passes.count and os.getpid() == passes.pid:
                raise Unusable(
                    "never ran its loop at {} in its main process. Name another with --loop LINE, "
                    "or use --every SECONDS".format(self.loop["place"])
                )
            passes.leave()
        except Stopped:
            pass


class _Passes:
    """What the loop calls. A forked child runs the loop as it is written."""

    def __init__(
        self,
        loop: Dict[str, Any],
        passed: Callable[[], None],
        ended: Callable[[bool], None],
        forced: bool,
    ) -> None:
        self._loop, self._passed, self._ended, self._forced = loop, passed, ended, forced
        self._lock = threading.Lock()
        self.pid, self.count, self._stopped = os.getpid(), 0, False

    def _call(self, hook: Any, *arguments: Any) -> None:
        if os.getpid() != self.pid:
            return
        with self._lock:
            if self._stopped:  # the script has caught it
                os._exit(0)
            try:
                hook(*arguments)
            except Stopped:
                self._stopped = True
                raise

    def begin(self) -> None:
        if not self.count:
            with suppress(OSError):
                os.kill(FIRST_PASS, 0)
        self.count += 1
        self._call(self._passed)

    def finish(self) -> None:
        if self.count:
            self._call(self._ended, True)

    def leave(self) -> None:
        if self.count:
            self._call(self._ended, False)

    def goes_on(self) -> bool:
        if not self.count or os.getpid() != self.pid:
            return False
        if not (self._forced or "written_passes" in self._loop):
            try:
                os.kill(MAY_GO_ON, 0)
            except OSError:  # if the supervisor has refused, it fills in why
                self._loop["objection"] = UNWATCHED
                return False
        self._loop.setdefault("written_passes", self.count)
        return True

    def longer(self, numbers: Any) -> Iterator[Any]:
        last = None
        for last in numbers:
            yield last
        if last is not None and self.goes_on():
            stride = getattr(numbers, "step", 1)
            yield from itertools.count(last + stride, stride)


def _add_calls(tree: Any, loop: Any, goes_on: bool, is_inner: bool) -> None:
    def call(method: str, *arguments: Any) -> Any:
        hooks = ast.Name(HOOKS, ast.Load())
        return ast.Call(ast.Attribute(hooks, method, ast.Load()), list(arguments), [])

    def placed(node: Any) -> Any:
        return ast.fix_missing_locations(ast.copy_location(node, loop))

    loop.body.insert(0, placed(ast.Expr(call("begin"))))
    if goes_on and isinstance(loop, ast.While):
        loop.test = placed(ast.BoolOp(ast.Or(), [loop.test, call("goes_on")]))
    elif goes_on:
        loop.iter = placed(call("longer", loop.iter))
    if is_inner:  # it is entered again, and its passes go on counting
        return
    loop.orelse.insert(0, placed(ast.Expr(call("finish"))))
    for _, block in (field for node in ast.walk(tree) for field in ast.iter_fields(node)):
        if isinstance(block, list) and loop in block:
            block.insert(block.index(loop) + 1, placed(ast.Expr(call("leave"))))
            return
