"""Make the add-on that backend.py loads. The TVM 0.19 wheel has its CUDA runtime only as source."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from compiler import CUDA_SOURCES, call, compiled

BUILT = Path(os.environ["LEAKLAB_BUILT"])


def has_own_back_end() -> bool:
    ask = [sys.executable, "-c", "import tvm; tvm.get_global_func('target.build.cuda')"]
    return not subprocess.run(ask, capture_output=True).returncode


def build(nvcc: Path) -> None:
    toolkit = nvcc.resolve().parents[1] / "targets/x86_64-linux"
    # With no driver, the toolkit's stub lets the add-on load. It answers each call with an error.
    if os.environ["LEAKLAB_GPU"] == "no":
        (BUILT / "libcuda.so.1").symlink_to(toolkit / "lib/stubs/libcuda.so")
    sources = (Path("cuda.cc").absolute(), *CUDA_SOURCES)
    objects = [compiled(source, f"-I{toolkit}/include") for source in sources]
    libraries = (f"-L{toolkit}/lib", f"-L{toolkit}/lib/stubs", "-lcudart", "-lcuda")
    # -Bsymbolic, or its calls would go to the placeholders of the same names in libtvm.so.
    linking = ("-shared", "-Wl,-Bsymbolic", f"-Wl,-rpath,{BUILT}:{toolkit}/lib")
    call("g++", *linking, *objects, *libraries, "-o", BUILT / "cuda.so")


if not (found := shutil.which("nvcc")):
    sys.exit("There is no nvcc on PATH. Add the CUDA toolkit's bin/.")
try:
    if has_own_back_end():
        (BUILT / "not-needed").write_text("This TVM has a CUDA back end of its own.\n")
    else:
        build(Path(found))
except subprocess.CalledProcessError as error:
    sys.exit(error.stderr)
