"""Compile C++ against the TVM 0.19 wheel's own sources. Builds share their objects."""

import hashlib
import importlib.util
import os
import shutil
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
    "3rdparty/compiler-rt",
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


def _compiler_on(source: Path, *flags: str | Path) -> str:
    """With paths relative to the package, the result is the same in each copy of it."""
    missing = Path("missing").absolute()
    (missing / "tvm/support").mkdir(parents=True, exist_ok=True)
    shutil.copy("span.h", missing / "tvm/support")
    folders = (f"-I{folder}" for folder in (*_INCLUDED, ".", missing))
    name = source.relative_to(TVM) if source.is_relative_to(TVM) else source
    maps = f"-fmacro-prefix-map={source.parent}/="
    return call("g++", maps, *_CODE, *_DEFINED, *folders, *flags, name, cwd=TVM)


def preprocessed(source: Path, *flags: str) -> str:
    """Return a source with all that it includes."""
    return _compiler_on(source, "-E", "-P", *flags)


def compiled(source: Path, *flags: str) -> Path:
    """Return a source's object, which is compiled only if no build has had the same text."""
    inputs = [preprocessed(source, *flags), _CODE, call("g++", "--version")]
    name = f"{hashlib.sha256(repr(inputs).encode()).hexdigest()}.o"
    path = Path(os.environ["LEAKLAB_OBJECTS"], name)
    if not path.exists():
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            _compiler_on(source, "-c", "-o", Path(folder, name), *flags)
            Path(folder, name).replace(path)
    return path
