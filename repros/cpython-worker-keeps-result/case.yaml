title: An idle pool worker keeps its last result
library: CPython
kind: retention
tags: [short]
bug:
  url: https://github.com/python/cpython/issues/79896
  summary: >-
    A worker of a ProcessPoolExecutor holds the result that it has sent until its next task ends. An
    idle pool holds one large result for each worker.
fix:
  url: https://github.com/python/cpython/pull/11514
  status: merged
  summary: The worker lets go of the result once it has sent it.

question: retention
phase: idle
step_name: task

environments:
  v3-7-12: {python: "3.7.12"}
  v3-8-0: {python: "3.8.0"}
  newest: {python: "3"}
arms:
  before: {environment: v3-7-12, description: CPython 3.7.12}
  after: {environment: v3-8-0, description: CPython 3.8.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: python}
scales:
  quick: {description: A result of 32 MiB., steps: 1, allowance: 8MiB, repeats: 2}
