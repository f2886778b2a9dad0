title: TVM's FFI allocates twice for each object that C++ returns
library: TVM FFI
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/apache/tvm-ffi/pull/551
  summary: >-
    A class made with py_class allocates its C++ object in `__new__`. When C++ returns an instance,
    that new object is overwritten with the returned one and is lost.
fix:
  url: https://github.com/apache/tvm-ffi/pull/551
  status: merged
  summary: Only `__init__` allocates.

question: growth
step_name: call

environments:
  v0-1-10:
    python: "3.12"
    pip: [apache-tvm-ffi==0.1.10]
  v0-1-11:
    python: "3.12"
    pip: [apache-tvm-ffi==0.1.11]
  newest: {python: "3.14", pip: [apache-tvm-ffi]}
arms:
  before: {environment: v0-1-10, description: TVM FFI 0.1.10}
  after: {environment: v0-1-11, description: TVM FFI 0.1.11}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: apache-tvm-ffi}
scales:
  quick: {time_budget: 6s, repeats: 2}
