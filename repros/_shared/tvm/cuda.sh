#!/bin/sh
# The TVM 0.19 wheel was built without CUDA. Compile its CUDA runtime, which it ships as source,
# and cuda.cc into an add-on for backend.py to load.
set -eu

nvcc=$(command -v nvcc) || { echo "There is no nvcc on PATH. Add the CUDA toolkit's bin/."; exit 1; }
cuda=$(dirname "$(readlink -f "$nvcc")")/../targets/x86_64-linux
tvm=$("$LEAKLAB_PYTHON" -c 'import tvm; print(tvm.__path__[0])')

if "$LEAKLAB_PYTHON" -c 'import tvm; tvm.get_global_func("target.build.cuda")' 2>/dev/null; then
    echo "This TVM has a CUDA back end of its own." > "$LEAKLAB_BUILT/not-needed"
    exit
fi

# With no driver, the toolkit's stub lets the add-on load. It answers each call with an error.
if [ "$LEAKLAB_GPU" = no ]; then
    ln -s "$cuda/lib/stubs/libcuda.so" "$LEAKLAB_BUILT/libcuda.so.1"
fi

# The wheel lacks this header. Only a function that the add-on never calls names the class.
mkdir -p missing/tvm/support
echo 'namespace tvm::support { template <class T, class> struct Span { Span(T*, T*); }; }' \
    > missing/tvm/support/span.h

# -Bsymbolic, or its calls would go to the placeholders of the same names in libtvm.so.
g++ -std=c++17 -O2 -w -shared -fPIC -Wl,-Bsymbolic \
    -DDMLC_USE_LOGGING_LIBRARY='<tvm/runtime/logging.h>' \
    -I"$tvm" -I"$tvm/include" -I"$tvm/3rdparty/dlpack/include" -I"$tvm/3rdparty/dmlc-core/include" \
    -I"$cuda/include" -Imissing \
    cuda.cc "$tvm/src/runtime/cuda/cuda_device_api.cc" "$tvm/src/runtime/cuda/cuda_module.cc" \
    -L"$cuda/lib" -L"$cuda/lib/stubs" -lcudart -lcuda \
    -Wl,-rpath,"$LEAKLAB_BUILT:$cuda/lib" -o "$LEAKLAB_BUILT/cuda.so"
