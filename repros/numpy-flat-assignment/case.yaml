title: numpy.eye loses an iterator with each call
library: NumPy
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/numpy/numpy/issues/30508
  summary: >-
    Assigning to a slice of an array's flat view makes an iterator and never releases it. numpy.eye
    fills its diagonal that way. The leak is new in 2.4.0, which was withdrawn.
fix:
  url: https://github.com/numpy/numpy/pull/30512
  status: merged
  summary: The assignment releases the iterator.

question: growth
step_name: call

environments:
  v2-4-0:
    python: "3.12"
    pip: [numpy==2.4.0]
  v2-4-1:
    python: "3.12"
    pip: [numpy==2.4.1]
  newest: {python: "3.14", pip: [numpy]}
arms:
  before: {environment: v2-4-0, description: NumPy 2.4.0}
  after: {environment: v2-4-1, description: NumPy 2.4.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: numpy}
scales:
  quick: {time_budget: 2s, repeats: 2}
