#!/bin/sh
# Compile the executor's factory from the arm's copy of the wheel, and have that copy load it.
set -eu
cd "$LEAKLAB_PATCHED/tvm"

# -Bsymbolic, or its calls would go to the functions of the same names in libtvm.so.
g++ -std=c++17 -O2 -w -shared -fPIC -Wl,-Bsymbolic \
    -DDMLC_USE_LOGGING_LIBRARY='<tvm/runtime/logging.h>' \
    -Iinclude -I3rdparty/dlpack/include -I3rdparty/dmlc-core/include \
    src/runtime/graph_executor/graph_executor_factory.cc -o factory.so

# Every factory comes from one of these functions, and loading the library registers them anew.
cat >> __init__.py <<'PYTHON'

import ctypes

_ffi.registry.remove_global_func("tvm.graph_executor_factory.create")
_ffi.registry.remove_global_func("runtime.module.loadbinary_GraphExecutorFactory")
_ffi.registry.remove_global_func("runtime.module.loadbinary_GraphRuntimeFactory")
ctypes.CDLL(os.path.join(__path__[0], "factory.so"))
PYTHON
python -m py_compile __init__.py
