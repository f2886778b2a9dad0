#!/bin/sh
set -eu

# Nothing calls these by name: they register their operators when they are loaded.
cuda=
[ "$LEAKLAB_TARGET" != cuda ] || cuda="-Wl,--no-as-needed -ltorch_cuda -lc10_cuda"

# gotch ships link flags for CUDA, and its installer replaces this file to suit the machine.
bindings=vendor/github.com/sugarme/gotch/libtch
cat > $bindings/lib.go <<GO
package libtch

// #cgo LDFLAGS: $cuda -ltorch -ltorch_cpu -lc10 -lstdc++ -lm
import "C"
GO

include="$LEAKLAB_PREFIX/include"
# clang, because cgo takes eight times as long to learn gotch's C names from gcc.
export CGO_ENABLED=1 CC=clang CXX=clang++ CGO_CFLAGS="-O0 -w"
export CPLUS_INCLUDE_PATH="$include:$include/torch/csrc/api/include"
export LIBRARY_PATH="$LEAKLAB_PREFIX/lib" LD_RUN_PATH="$LEAKLAB_PREFIX/lib"

# Go would compile the bindings' C++ again for each release, though it is the same in both. It only
# passes calls on to libtorch, so it is not worth minutes of optimising.
compile="clang++ -std=c++17 -O0 -w -fPIC $bindings/torch_api.cpp"
object="$LEAKLAB_OBJECTS/$( (clang++ --version && $compile -E -P) | sha256sum | cut -c-64).o"
export compile object
flock "$object.lock" sh -c '[ -e "$object" ] || { $compile -c -o "$object~" && mv "$object~" "$object"; }'
cp "$object" $bindings/torch_api.syso
rm $bindings/torch_api.cpp

# The compiler would spend a fifth of its time on debugging information and on collecting garbage.
export GOFLAGS="$GOFLAGS -gcflags=all=-dwarf=false" GOGC=400 GOMEMLIMIT=1500MiB
go build -ldflags=-w -o "$LEAKLAB_BUILT/infer" .
