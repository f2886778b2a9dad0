#!/bin/sh
set -eu

bindings=vendor/github.com/sugarme/gotch/libtch
torch=$LEAKLAB_PREFIX program=infer cuda_libraries= cuda_flags=

if [ "$LEAKLAB_TARGET" = cuda ]; then
    # libtorch comes with PyTorch's wheel. `infer` looks for that when it starts, so the build also
    # runs on another machine that has the same release.
    find_torch='import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])'
    torch=$("$LEAKLAB_PYTHON" -c "$find_torch") program=infer-on-cuda cuda_flags=-DON_CUDA
    cat > "$LEAKLAB_BUILT/infer" <<SH
#!/bin/sh
export LD_LIBRARY_PATH="\$(python3 -c '$find_torch')/lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
exec $program
SH
    chmod +x "$LEAKLAB_BUILT/infer"
    # Nothing calls these by name: they register their operators when they are loaded.
    cuda_libraries="-Wl,--no-as-needed -Wl,--allow-shlib-undefined -ltorch_cuda -lc10_cuda"
    # Three operators have other arguments than in libtorch 2.1. resnet18 calls none of them.
    sed -i -E '/^void atg__(cslt_sparse_mm|scaled_mm|scaled_mm_out)\(/,/^}/{/^ /d;s/^}/  abort();\n}/}' \
        "$bindings/torch_api_generated.cpp.h"
else
    export LD_RUN_PATH="$torch/lib"
fi

# gotch ships link flags for CUDA, and its installer replaces this file to suit the machine.
cat > "$bindings/lib.go" <<GO
package libtch

// #cgo CXXFLAGS: -std=c++17
// #cgo LDFLAGS: $cuda_libraries -ltorch -ltorch_cpu -lc10 -lstdc++ -lm
import "C"
GO

# clang, because cgo takes eight times as long to learn gotch's C names from gcc.
# The C++ only passes calls on to libtorch, so it is not worth minutes of optimising.
export CGO_ENABLED=1 CC=clang CXX=clang++ CGO_CFLAGS="-O0 -w" CGO_CXXFLAGS="-O0 -w $cuda_flags"
export CPLUS_INCLUDE_PATH="$torch/include:$torch/include/torch/csrc/api/include"
export LIBRARY_PATH="$torch/lib"

go build -ldflags=-w -o "$LEAKLAB_BUILT/$program" .
