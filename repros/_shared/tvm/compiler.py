"""Compile C++ against the TVM 0.19 wheel's own sources. Builds share their objects."""

import hashlib
import importlib.util
import os
import subprocess
import tempfile
from pathlib import Path

TVM = Path(importlib.util.find_spec("tvm").origin).resolve().parent
# The CUDA add-on has these, and libtvm.so does not.
CUDA_SOURCES = [TVM / f"src/runtime/cuda/{name}.cc" for name in ("cuda_device_api", "cuda_module")]

_INCLUDED = (
    "include",
    "3rdparty/dlpack/include",
    "3rdparty/dmlc-core/include",
    "3rdparty/picojson",
)
_CODE = ["-std=c++17", "-O2", "-w", "-fPIC"]
# As in TVM's CMakeLists.txt, for a release.
_DEFINED = [
    *("-DDMLC_USE_LOGGING_LIBRARY=<tvm/runtime/logging.h>", "-DNDEBUG", "-DTVM_EXPORTS"),
    *("-DTVM_INDEX_DEFAULT_I64=1", "-DUSE_FALLBACK_STL_MAP=0", "-DTVM_THREADPOOL_USE_OPENMP=0"),
]


def call(*command: str | Path, **options: object) -> str:
    """Return a tool's output. If it fails, raise CalledProcessError with its errors."""
    done = subprocess.run(command, capture_output=True, text=True, check=True, **options)
    return done.stdout


def preprocessed(source: Path, *flags: str) -> str:
    """With paths relative to the package, the text is the same in each copy of it."""
    folders = (f"-I{folder}" for folder in (*_INCLUDED, "."))
    name = source.relative_to(TVM) if source.is_relative_to(TVM) else source
    maps = f"-fmacro-prefix-map={source.parent}/="
    return call("g++", "-E", "-P", maps, *_CODE, *_DEFINED, *folders, *flags, name, cwd=TVM)


def compiled(text: str) -> Path:
    """Return the object of a preprocessed text, which is compiled only if no build has done so."""
    key = hashlib.sha256(repr([text, _CODE, call("g++", "--version")]).encode()).hexdigest()
    path = Path(os.environ["LEAKLAB_OBJECTS"], f"{key}.o")
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            unfinished = Path(folder, path.name)
            call("g++", "-c", *_CODE, "-x", "c++-cpp-output", "-", "-o", unfinished, input=text)
            unfinished.replace(path)
    return path
