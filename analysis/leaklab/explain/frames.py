"""Reduce a recorder's raw stacks to the frames that a reader needs."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from leaklab.store.traces import Frame

RawFrame = tuple[str, str, int]

_OURS = f"{Path(__file__).resolve().parents[1]}/"
_ORIGINS = f"{_OURS}probe/tracing/origins.py"
_INTERPRETER_FILE = re.compile(r"(^|/)(Objects|Python|Include|Parser|Modules)/.*\.[ch]$")
_INTERPRETER_FUNCTION = re.compile(
    r"_?Py[A-Z_]|(cfunction|method|slot|wrap|object|type|builtin|partial)_\w+$|ffi_call|_ctypes_"
)
# Allocators and the glue of C++ say nothing of who asked.
_PLUMBING = re.compile(
    r"<unknown>|operator new|(std|__gnu_cxx|memray|pybind11)::|_*(libc_)?(m|c|re)alloc$"
    r"|posix_memalign|mmap|start_thread|_*clone3?$|pybind11_|execute_native_thread_routine"
    r"|__libc_start|_start$|_*(strn?dup|GI_)|<?(alloc|core|hashbrown)::|__r(ust|dl)(c::|_)"
)
_BRACKETS = re.compile(r"<[^<>]*>|\([^()]*\)|\[[^\[\]]*\]")
MAX_NAME = 160


def is_plumbing(function: str) -> bool:
    """Tell whether a function is an allocator or glue, which says nothing of the caller."""
    return bool(_PLUMBING.match(function))


@functools.lru_cache(maxsize=2**16)
def short_name(symbol: str) -> str:
    """Strip a C++ function of its return type, template arguments and parameters."""
    name = symbol.replace("(anonymous namespace)::", "").replace("operator()", "operator{call}")
    if name == "<unknown>" or name.startswith("operator new"):
        return name
    while (shorter := _BRACKETS.sub("", name)) != name:
        name = shorter
    tokens = name.replace(" const", "").partition("::{lambda")[0].split()
    name = next((word for word in tokens if "::" in word and word == tokens[-1]), " ".join(tokens))
    return name.replace("{call}", "()").removesuffix(".cold")[:MAX_NAME]


class FrameNames:
    def __init__(self, raw: Sequence[RawFrame], paths: Sequence[str]) -> None:
        """`paths` are those that the reproduction imports from."""
        self._raw = raw
        self._paths = sorted(filter(None, paths), key=len, reverse=True)
        self._python = functools.cache(self._python_frame)
        self._native = functools.cache(self._native_frame)

    def stack(self, python: Sequence[int], native: Sequence[int]) -> tuple[Frame, ...] | None:
        """Return the frames, outermost first, or None if the tracing itself allocated."""
        # Our notes on who starts what stand between the program's frames.
        if python and self._raw[python[-1]][1] == _ORIGINS:
            return None
        python = [index for index in python if self._raw[index][1] != _ORIGINS]
        files = [self._raw[index][1] for index in python]
        ours = [at for at, file in enumerate(files) if file.startswith(_OURS)]
        if ours:
            if ours[-1] == len(files) - 1 or files[ours[-1]].endswith("allocations.py"):
                return None
            python = python[ours[-1] + 1 :]
        frames = [self._python(index) for index in python]
        while frames and frames[0].file.startswith(("pluggy/", "_pytest/")):
            del frames[0]
        # Of the interpreter's own functions, only the one that an extension calls tells anything.
        outer_is_own = True
        for frame, is_own in map(self._native, native):
            called = not outer_is_own and frame.function.startswith("Py")
            if not is_plumbing(frame.function) and (not is_own or called):
                # Inlining and recursion repeat a name, and the innermost has the telling line.
                if frames and frames[-1].native and frames[-1].function == frame.function:
                    frames.pop()
                frames.append(frame)
            outer_is_own = is_own
        return tuple(frames)

    def _python_frame(self, index: int) -> Frame:
        function, file, line = self._raw[index]
        folder = next((path for path in self._paths if file.startswith(f"{path}/")), None)
        return Frame(function, file[len(folder) + 1 :] if folder else PurePath(file).name, line)

    def _native_frame(self, index: int) -> tuple[Frame, bool]:
        """With whether it is the interpreter's own."""
        symbol, file, line = self._raw[index]
        name = short_name(symbol)
        is_own = bool(_INTERPRETER_FILE.search(file) or _INTERPRETER_FUNCTION.match(name))
        file = "" if file == "<unknown>" or not line else PurePath(file).name
        return Frame(name, file, line, native=True), is_own
