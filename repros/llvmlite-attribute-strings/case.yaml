title: llvmlite leaks the strings that LLVM hands it
library: llvmlite
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/numba/llvmlite/pull/470
  summary: >-
    To return a type's name or a function's attribute, the binding copies it with strdup. Python
    makes a copy of that, and the first is never freed.
fix:
  url: https://github.com/numba/llvmlite/pull/470
  status: merged
  summary: The first copy is freed.

question: growth
step_name: call

environments:
  v0-29-0:
    python: "3.7"
    pip: [llvmlite==0.29.0]
  v0-30-0:
    python: "3.7"
    pip: [llvmlite==0.30.0]
  newest: {python: "3.14", pip: [llvmlite]}
arms:
  before: {environment: v0-29-0, description: llvmlite 0.29.0}
  after: {environment: v0-30-0, description: llvmlite 0.30.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: llvmlite}
scales:
  quick: {time_budget: 6s, repeats: 2}
