title: Python keeps a lock for each thread that is not joined
library: CPython
kind: retention
tags: [short]
bug:
  url: https://github.com/python/cpython/issues/81969
  summary: >-
    The threading module lists a lock for each thread that it must wait for at exit. Only join takes
    the lock off that list, so a server that starts threads and lets them end keeps them all.
  related:
    - https://github.com/python/cpython/issues/83255
fix:
  url: https://github.com/python/cpython/pull/26103
  status: merged
  summary: The locks of ended threads are dropped whenever the list changes.

question: growth
step_name: batch

environments:
  v3-9-5: {python: "3.9.5"}
  v3-9-6: {python: "3.9.6"}
  newest: {python: "3"}
arms:
  before: {environment: v3-9-5, description: CPython 3.9.5}
  after: {environment: v3-9-6, description: CPython 3.9.6}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: python}
scales:
  quick: {description: A batch has 100 threads., steps: 80, repeats: 2}
