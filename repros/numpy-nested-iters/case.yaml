title: numpy.nested_iters leaks when it refuses its axes
library: NumPy
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/numpy/numpy/issues/19400
  summary: >-
    When the axes do not exist in the array, nested_iters raises an error and leaves behind what it
    had made so far. A call that succeeds loses nothing.
fix:
  url: https://github.com/numpy/numpy/pull/22296
  status: merged
  summary: The path of the error cleans up too.

question: growth
step_name: call

environments:
  v1-23-3:
    python: "3.9"
    pip: [numpy==1.23.3]
  v1-23-4:
    python: "3.9"
    pip: [numpy==1.23.4]
  newest: {python: "3.14", pip: [numpy]}
arms:
  before: {environment: v1-23-3, description: NumPy 1.23.3}
  after: {environment: v1-23-4, description: NumPy 1.23.4}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: numpy}
scales:
  quick: {time_budget: 2s, repeats: 2}
