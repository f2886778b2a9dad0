title: An error in TVM's FFI keeps its callers' tensors alive
library: TVM FFI
kind: cycle
tags: [numerical, short]
bug:
  url: https://github.com/apache/tvm-ffi/pull/327
  summary: >-
    An error that comes from C++ forms a cycle with its own traceback. Even if it is caught, as
    Map.get catches a missing key, the local variables of all callers wait for the collector.
fix:
  url: https://github.com/apache/tvm-ffi/pull/327
  status: merged
  summary: The frames that raise the error drop their references to it.

question: growth
step_name: call

environments:
  v0-1-5:
    python: "3.12"
    pip: [apache-tvm-ffi==0.1.5, numpy==1.26.4]
  v0-1-6:
    python: "3.12"
    pip: [apache-tvm-ffi==0.1.6, numpy==1.26.4]
  newest: {python: "3.14", pip: [apache-tvm-ffi, numpy]}
arms:
  before: {environment: v0-1-5, description: TVM FFI 0.1.5}
  after: {environment: v0-1-6, description: TVM FFI 0.1.6}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: apache-tvm-ffi}
scales:
  quick: {steps: 60, repeats: 2}
