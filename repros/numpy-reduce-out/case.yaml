title: NumPy's reductions keep their out array
library: NumPy
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/numpy/numpy/pull/29358
  summary: >-
    In NumPy 2.3.0 and 2.3.1, a reduction takes a reference to the array that is given as out, and
    does not release it.
fix:
  url: https://github.com/numpy/numpy/pull/29358
  status: merged
  summary: It is released.

question: growth
step_name: call

environments:
  v2-3-1:
    python: "3.12"
    pip: [numpy==2.3.1]
  v2-3-2:
    python: "3.12"
    pip: [numpy==2.3.2]
  newest: {python: "3.14", pip: [numpy]}
arms:
  before: {environment: v2-3-1, description: NumPy 2.3.1}
  after: {environment: v2-3-2, description: NumPy 2.3.2}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: numpy}
scales:
  quick: {time_budget: 6s, repeats: 2}
