title: A dropped ThreadPool keeps its threads
library: CPython
kind: handles
tags: [short]
bug:
  url: https://github.com/python/cpython/issues/78353
  summary: >-
    A multiprocessing pool that is dropped without being closed is never collected, because one of
    its own threads refers to it. Its worker and its three helpers run on.
  related:
    - https://github.com/python/cpython/pull/10971
fix:
  url: https://github.com/python/cpython/pull/8450
  status: merged
  summary: The threads no longer hold the pool. The change was taken back one release later.

question: growth
step_name: pool

environments:
  v3-7-0: {python: "3.7.0"}
  v3-7-1: {python: "3.7.1"}
  v3-7-2: {python: "3.7.2"}
  newest: {python: "3"}
arms:
  before: {environment: v3-7-0, description: CPython 3.7.0}
  after: {environment: v3-7-1, description: CPython 3.7.1}
  reverted: {environment: v3-7-2, description: CPython 3.7.2}
  newest: {environment: newest}
comparisons:
  fix:
    description: The fix, in 3.7.1
    evidence: released
    expected: fixed
  revert:
    description: Its revert, in 3.7.2
    before: after
    after: reverted
    evidence: released
    expected: regressed
newest: {package: python}
scales:
  quick: {steps: 32, repeats: 2}
