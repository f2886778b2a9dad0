"""Read a script's syntax: whether it has a step(), which loop to measure, and if that may go on."""

import ast
import importlib.util
import re
from contextlib import suppress
from typing import Any, Dict, Iterable, Iterator, List, Set, Tuple

from .sources import Unusable

_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_ARITHMETIC = (ast.BinOp, ast.AugAssign, ast.Slice, ast.FormattedValue)
_COUNTING = ("range", "xrange", "trange")
_MEMORY = re.compile(r"rss|rusage|memory|(\b|_)mem(\b|_)|psutil|tracemalloc|statm", re.IGNORECASE)
_REPORTING = re.compile(
    r"(p?print|report|show|display|log)(_\w*)?$|(debug|info|warning|set_postfix|set_description)$"
)
_TAKING = re.compile(r"pop|read|recv|fetch|get_nowait$|__next__$|acquire$")


def _walk(nodes: Iterable[Any], stop: Any = ()) -> Iterator[Any]:
    """In the order of the source. Nodes of the `stop` kinds are given, and not entered."""
    pending = list(nodes)[::-1]
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, stop):
            pending += list(ast.iter_child_nodes(node))[::-1]


def _name(node: Any) -> str:
    """Of a variable or an attribute, or of the one that a call calls."""
    node = getattr(node, "func", node)
    return str(getattr(node, "id", "") or getattr(node, "attr", ""))


def _literal(node: Any) -> Any:
    with suppress(ValueError, TypeError):
        return ast.literal_eval(node)
    return None


def _texts(nodes: Iterable[Any]) -> List[str]:
    """Without docstrings."""
    everything = list(_walk(nodes))
    alone = {id(node.value) for node in everything if isinstance(node, ast.Expr)}
    found = (_literal(n) for n in everything if type(n).__name__ in ("Constant", "Str"))
    kept = (id(n) not in alone for n in everything if type(n).__name__ in ("Constant", "Str"))
    return [text for text, keep in zip(found, kept) if keep and isinstance(text, str)]


def has_step(tree: Any) -> bool:
    """Tell whether the module binds `step` to what may be a function with no parameters."""
    is_a_number = any(
        getattr(child, "id", "") == "step"
        for node in ast.walk(tree)
        if isinstance(node, _ARITHMETIC) or (isinstance(node, ast.Call) and _name(node) == "range")
        for child in ast.iter_child_nodes(node)
    )
    for node in _walk(tree.body, (*_FUNCTIONS, ast.ClassDef)):
        if isinstance(node, _FUNCTIONS) and node.name in ("step", "leaklab_host"):
            needs_none = len(node.args.args) <= len(node.args.defaults)
            if needs_none or node.decorator_list or node.name != "step":
                return True
        elif isinstance(node, ast.ImportFrom):
            names = [alias.asname or alias.name for alias in node.names]
            if "step" in names or ("*" in names and _defines_step(node.module or "")):
                return True
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and not is_a_number:
            targets = _walk(getattr(node, "targets", None) or [node.target])  # type: ignore[union-attr]
            binds = any(getattr(target, "id", "") == "step" for target in targets)
            if binds and _literal(node.value) is None and not isinstance(node.value, ast.BinOp):
                return True
    return False


def _defines_step(module: str) -> bool:
    with suppress(Exception):
        spec: Any = importlib.util.find_spec(module)
        return bool(
            re.search(r"(?m)^(async )?def step\(\)|^step =", spec.loader.get_source(module))
        )
    return False


class Loops:
    """Those of one script. Calls are followed by name alone."""

    def __init__(self, tree: Any) -> None:
        self._tree = tree
        self._definitions: Dict[str, List[Any]] = {}
        for node in ast.walk(tree):
            if isinstance(node, (*_FUNCTIONS, ast.ClassDef)):
                self._definitions.setdefault(node.name, []).append(node)
        self.all = [node for node in _walk([tree]) if isinstance(node, _LOOPS)]
        # A loop over a written list tries variants, and the loop inside it does the repeating.
        below = {loop: self._loops_in(loop.body) for loop in self.all}
        self._variants = {
            loop
            for loop in self.all
            if isinstance(getattr(loop, "iter", None), (ast.List, ast.Tuple))
            and any(map(_repeats, below[loop]))
        }
        self.inner = {
            inner
            for loop in self.all
            for inner in below[loop]
            if loop not in self._variants and inner is not loop
        }

    def _run_by(self, nodes: Iterable[Any]) -> List[Any]:
        """These nodes, and those of each function that they name, however far on."""
        found: List[Any] = []
        seen: Set[Any] = set()
        pending = list(nodes)
        while pending:
            for node in _walk([pending.pop()], _FUNCTIONS):
                found.append(node)
                named = self._definitions.get(_name(node), [])
                # A framework calls what is decorated, and a thread's class has its `run` called.
                named = [*named, *([node] if getattr(node, "decorator_list", None) else [])]
                for definition in (d for d in named if d not in seen):
                    seen.add(definition)
                    for statement in definition.body:
                        is_method = isinstance(definition, ast.ClassDef)
                        pending += getattr(statement, "body", []) if is_method else [statement]
        return found

    def _loops_in(self, nodes: Iterable[Any]) -> Set[Any]:
        return {node for node in self._run_by(nodes) if isinstance(node, _LOOPS)}

    def _reads_memory(self, loop: Any) -> bool:
        nodes = self._run_by(loop.body)
        return any(map(_MEMORY.search, [*map(_name, nodes), *_texts(loop.body)]))

    def choose(self, line: int) -> Tuple[Any, List[Any]]:
        """Return the loop to measure, and the others that may as well be meant."""
        if line:
            named = [loop for loop in self.all if loop.lineno == line]
            if not named:
                lines = ", ".join(str(loop.lineno) for loop in self.all) or "no line"
                raise Unusable(f"has no loop at line {line}. Its loops start at {lines}")
            return named[0], []
        reached = self._loops_in(self._tree.body) - self._variants
        outer = [loop for loop in self.all if loop in reached and loop not in self.inner]
        outer = [loop for loop in outer if not self._is_a_helpers(loop)]
        if not outer:
            return None, []
        reading = [loop for loop in outer if self._reads_memory(loop)]
        if reading:
            reading.sort(key=lambda loop: not _repeats(loop))
            return reading[0], reading[1:]
        # Set-up and warm-up come first, and a report's loop does not repeat.
        *others, last = sorted(outer, key=_repeats)
        return last, [loop for loop in others if _repeats(loop) == _repeats(last)]

    def _is_a_helpers(self, loop: Any) -> bool:
        """It looks for a line of /proc/self/status."""
        return not _repeats(loop) and any(text.startswith("Vm") for text in _texts(loop.body))

    def why_not_longer(self, loop: Any) -> Tuple[str, bool]:
        """Return what speaks against more passes, and whether they could be made at all."""
        counter = _counter(loop)
        if loop in self.inner:
            return "it lies inside another loop", False
        if not counter:
            return "it does not count its passes", False
        if self._works_with(loop, counter):
            return f"its work depends on {counter}", True
        nodes = self._run_by(loop.body)
        own = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for source in map(_taken_from, nodes):
            if source and source not in own and source not in self._imported():
                return f"it may use up {source}", True
        return "", True

    def _imported(self) -> Set[str]:
        return {n.asname or n.name for n in ast.walk(self._tree) if isinstance(n, ast.alias)}

    def _works_with(self, loop: Any, counter: str) -> bool:
        """It is used for more than reports, and more than deciding when to make one."""
        harmless: Set[Any] = set()
        for node in _walk(loop.body):
            if isinstance(node, ast.Call) and _REPORTING.match(_name(node)):
                harmless.update(_only_shown(node))
            elif isinstance(node, ast.If):
                periodic = (n for n in ast.walk(node.test) if isinstance(n, ast.BinOp))
                harmless.update(_walk(n.left for n in periodic if isinstance(n.op, ast.Mod)))
        functions = [node for node in self._run_by(loop.body) if isinstance(node, ast.Name)]
        if loop in set(_walk(self._tree.body, _FUNCTIONS)):  # its counter is a global
            shadowed = any(
                getattr(node, "arg", None) == counter
                or (getattr(node, "id", "") == counter and isinstance(node.ctx, ast.Store))
                for definitions in self._definitions.values()
                for node in _walk(definitions)
            )
            uses = list(_walk(loop.body)) if shadowed else functions
        else:
            uses = list(_walk(loop.body))
        return any(
            node.id == counter and isinstance(node.ctx, ast.Load) and node not in harmless
            for node in uses
            if isinstance(node, ast.Name)
        )


def _only_shown(call: Any) -> Iterator[Any]:
    """The parts of a report's arguments, without what goes into an index or into other work."""
    for node in _walk([*call.args, *call.keywords], (ast.Call, ast.Subscript)):
        if isinstance(node, ast.Call) and _name(node) in ("format", "str", "rjust", "ljust"):
            yield from _only_shown(node)
        yield node


def _taken_from(node: Any) -> str:
    """The variable that a call takes something out of."""
    if not isinstance(node, ast.Call):
        return ""
    name = _name(node)
    if name == "next" and node.args:
        return str(getattr(node.args[0], "id", ""))
    if _TAKING.match(name) or (name == "get" and not node.args):
        owner = getattr(node.func, "value", None)
        return "" if isinstance(owner, ast.Call) or "_" in name.strip("_") else _name(owner)
    return ""


def is_endless(loop: Any) -> bool:
    """Tell whether a loop has no end of its own."""
    if isinstance(loop, ast.While):
        return bool(_literal(loop.test))
    return _name(loop.iter) in ("count", "cycle")


def _repeats(loop: Any) -> bool:
    return isinstance(loop, ast.While) or is_endless(loop) or bool(_counter(loop))


def _counter(loop: Any) -> str:
    """The variable of `for i in range(n)`, or of `while i < n` with `i += 1`."""
    if isinstance(loop, ast.While):
        name = getattr(getattr(loop.test, "left", None), "id", "")
        steps = (node for node in loop.body if isinstance(node, ast.AugAssign))
        counts = any(_name(n.target) == name and _literal(n.value) == 1 for n in steps)
        return name if counts else ""
    counted = loop.iter
    if _name(counted) in ("tqdm", "track") and getattr(counted, "args", None):
        counted = counted.args[0]
    is_counted = isinstance(loop, ast.For) and _name(counted) in _COUNTING
    return str(getattr(loop.target, "id", "")) if is_counted else ""
