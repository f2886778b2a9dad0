"""Compile the C++ files that an arm patches, and have its copy of TVM 0.19 use them.

They go into a library that is loaded before libtvm.so, so its functions are found first. The static
initialisers of the files that they replace are turned off, or all would be registered twice.
"""

import os
import py_compile
import re
import struct
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import NoReturn

from compiler import CUDA_SOURCES, TVM, call, compiled, preprocessed

LIBRARY = TVM / "libtvm.so"
OWN_BUILD = (
    "Build TVM twice, without the patch and with it, and give `leaklab verify` both: "
    "--before UNPATCHED_VENV --after PATCHED_VENV"
)
LOADER = """
import ctypes
ctypes.CDLL(os.path.join(os.path.dirname(__file__), "..", "patched.so"), ctypes.RTLD_GLOBAL)
"""
RETURN_INSTRUCTION, LOADED_SEGMENT = b"\xc3", 1

Unit = tuple[str, dict[str, int]]
"""A source file's name, and the addresses of its local symbols."""


def refuse(path: Path, cause: str) -> NoReturn:
    sys.exit(f"{path.relative_to(TVM)} cannot be replaced at load time: {cause}.\n{OWN_BUILD}")


def symbols_of(binary: Path) -> list[list[str]]:
    """List the address, the kind and the name of each symbol, in the order of the linker."""
    listing = call(call("g++", "-print-prog-name=nm").strip(), "-ap", "--defined-only", binary)
    return [line.split(" ", 2) for line in listing.splitlines()]


def plain(symbol: str) -> str:
    """Compilers differ in the clones that they make of a function."""
    return symbol.partition(".")[0]


def units_of_the_library() -> list[Unit]:
    units: list[Unit] = [("", {})]
    for address, kind, name in symbols_of(LIBRARY):
        if kind == "a":
            units.append((name, {}))
        elif kind in "tdbr":
            units[-1][1][name] = int(address, 16)
    return units


def sources_with(changed: Path) -> list[Path]:
    """List the .cc files that are this file or include it, however indirectly."""
    if changed.suffix == ".cc":
        return [changed]
    includers: dict[str, list[Path]] = {}
    for path in (*TVM.glob("src/**/*.cc"), *TVM.glob("src/**/*.h"), *TVM.glob("include/**/*.h")):
        for name in re.findall(r'#\s*include\s*["<](.+?)[">]', path.read_text(errors="replace")):
            for folder in (path.parent, TVM / "include"):
                includers.setdefault(os.path.normpath(folder / name), []).append(path)
    found = [changed]
    for path in found:
        found += [one for one in dict.fromkeys(includers.get(str(path), ())) if one not in found]
    return [path for path in found if path.suffix == ".cc"]


def require_headers(source: Path, changed: Path) -> None:
    try:
        preprocessed(source)
    except subprocess.CalledProcessError as error:
        if not (header := re.search(r"fatal error: (\S+): No such file", error.stderr)):
            raise
        who = "it" if source == changed else f"{source.relative_to(TVM)} includes it, and"
        refuse(changed, f"{who} needs {header[1]}, which the wheel does not ship")


def unit_of(source: Path, built: Path, units: list[Unit]) -> Unit | None:
    """Several sources have one name. Symbols that no other has tell which of them this is, and so
    do its neighbours, since the files of a folder are linked one after another.
    """
    places = [place for place, unit in enumerate(units) if unit[0] == source.name]
    if len(places) == len([*TVM.glob(f"src/**/{source.name}")]) == 1:
        return units[places[0]]
    counts = Counter(name for _, symbols in units for name in {*map(plain, symbols)})
    own = {plain(name) for _, _, name in symbols_of(built) if counts[plain(name)] == 1}

    def likeness(place: int) -> tuple[int, int]:
        around = (name for name, _ in units[place - 1 : place + 2 : 2])
        siblings = sum((source.parent / name).is_file() for name in around)
        return len(own.intersection(map(plain, units[place][1]))), siblings

    best = max(places, key=likeness)
    return units[best] if any(likeness(best)) else None


def turn_off(address: int) -> None:
    """Have a function of the library return at once."""
    with LIBRARY.open("r+b") as stream:
        table, entry_bytes, count = struct.unpack("<32xQ14xHH", stream.read(58))
        stream.seek(table)
        for entry in [stream.read(entry_bytes) for _ in range(count)]:
            kind, offset, start, size = struct.unpack_from("<I4xQQ8xQ", entry)
            if kind == LOADED_SEGMENT and start <= address < start + size:
                stream.seek(offset + address - start)
                stream.write(RETURN_INSTRUCTION)


def build(changes: list[Path]) -> None:
    units, objects, replaced = units_of_the_library(), dict[Path, Path](), []
    names = {name for name, _ in units}
    in_the_add_on = CUDA_SOURCES if os.environ["LEAKLAB_TARGET"] == "cuda" else []
    for changed in changes:
        sources = sources_with(changed)
        linked = [one for one in sources if one.name in names and one not in objects]
        for source in linked:
            require_headers(source, changed)
        for source in linked:
            if unit := unit_of(source, built := compiled(source), units):
                objects[source] = built
                replaced.append(unit)
        if {*objects, *in_the_add_on}.isdisjoint(sources):
            refuse(changed, "the wheel was built without it, so a patch to it changes nothing")
    for _, symbols in replaced:
        for name in (name for name in symbols if re.fullmatch(r"_GLOBAL__sub_I_\w+(\.cc)?", name)):
            turn_off(symbols[name])
    linking = ("-shared", "-Wl,--no-as-needed", f"-L{TVM}", "-ltvm", "-Wl,-rpath,$ORIGIN")
    call("g++", *objects.values(), *linking, "-o", TVM / "patched.so")
    with (TVM / "_ffi/libinfo.py").open("a") as stream:
        stream.write(LOADER)
    py_compile.compile(stream.name)
    call(sys.executable, "-c", "import tvm", env=os.environ | {"PYTHONFAULTHANDLER": ""})


try:
    build([Path(line).resolve() for line in os.environ["LEAKLAB_PATCHED_FILES"].splitlines()])
except subprocess.CalledProcessError as error:
    sys.exit(error.stderr)
