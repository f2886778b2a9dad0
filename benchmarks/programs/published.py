"""Programs that others wrote, run from their packages. Only the call to each is ours.

The functions of psleak's C tests leak or not as those tests assert. pyperformance's benchmarks are
made to be repeated in one process, and are taken to be clean.
"""

import importlib
import itertools
import runpy
from collections.abc import Callable
from functools import partial
from importlib.resources import files
from typing import Any

from programs.catalogue import PROGRAMS, Draw, Program, Step

_ALLOCATORS = {
    "malloc": ("free", (1, 2**10, 2**14, 2**20)),
    "mmap": ("munmap", (1, 2**10, 2**14, 2**20)),
    "pymem_malloc": ("pymem_free", (1, 2**10)),
    "pyobject_malloc": ("pyobject_free", (1, 2**10)),
}
_LEAKING_CALLS = (
    *(("leak_list", 1), ("leak_list", 100), ("leak_tuple", 1), ("leak_tuple", 100)),
    *(("leak_long", 512), ("leak_dict",), ("leak_cycle",), ("start_native_thread",)),
)
_BENCHMARKS = {
    "comprehensions": ("bench_comprehensions", 100),
    "coroutines": ("bench_coroutines", 1),
    "deepcopy": ("benchmark", 1),
    "deltablue": ("delta_blue", 100),
    "float": ("benchmark", 10_000),
    "go": ("versus_cpu",),
    "hexiom": ("main", 1, 25),
    "nqueens": ("bench_n_queens", 7),
    "pidigits": ("calc_ndigits", 500),
    "raytrace": ("bench_raytrace", 1, 20, 20, None),
    "regex_v8": ("bench_regex_v8", 1),
    "spectral_norm": ("bench_spectral_norm", 1),
    "sqlite_synth": ("bench_sqlite", 1000),
    "typing_runtime_protocols": ("bench_protocols", 10),
}


def _in_c(function: str) -> Any:
    return getattr(importlib.import_module("test_ext"), function)


def _call(function: str, arguments: tuple[object, ...], d: Draw) -> Step:
    return partial(_in_c(function), *arguments)


def _freed(function: str, size: int, d: Draw) -> Step:
    allocate, release = _in_c(function), _in_c(_ALLOCATORS[function][0])
    return lambda: release(allocate(size), *[size] * (function == "mmap"))


def _every_other_call(d: Draw) -> Step:
    allocate, turns = _in_c("malloc"), itertools.cycle([False, True])
    return lambda: next(turns) and allocate(40)


def _on_one_object(function: str, d: Draw) -> Step:
    call, pins = _in_c(function), [object()] * 500_000
    return lambda: call(pins[0])


def _benchmark(name: str, d: Draw) -> Step:
    function, *arguments = _BENCHMARKS[name]
    script = files("pyperformance") / f"data-files/benchmarks/bm_{name}/run_benchmark.py"
    return partial(runpy.run_path(str(script))[str(function)], *arguments)


def _add(name: str, make: Callable[[Draw], Step], *, leaks: bool) -> None:
    PROGRAMS[name] = Program(make, leaks, group="published")


for _name, (_, _sizes) in _ALLOCATORS.items():
    for _size in _sizes:
        _add(f"psleak_{_name}_{_size}", partial(_call, _name, (_size,)), leaks=True)
        _add(f"psleak_{_name}_{_size}_freed", partial(_freed, _name, _size), leaks=False)
for _words in _LEAKING_CALLS:
    _title = "_".join(map(str, ("psleak", *_words)))
    _add(_title, partial(_call, _words[0], _words[1:]), leaks=True)
for _name in ("incref_arg", "decref_arg"):
    _add(f"psleak_{_name}", partial(_on_one_object, _name), leaks=True)
_add("psleak_malloc_every_other_call", _every_other_call, leaks=True)
for _name in _BENCHMARKS:
    _add(f"pyperformance_{_name}", partial(_benchmark, _name), leaks=False)
