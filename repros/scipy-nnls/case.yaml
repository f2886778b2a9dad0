title: scipy's nnls never frees its solution
library: SciPy
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/scipy/scipy/issues/23429
  summary: >-
    The array that nnls returns wraps memory from malloc without owning it, so that memory outlives
    the array.
fix:
  url: https://github.com/scipy/scipy/pull/23563
  status: merged
  summary: The memory is freed with the array. The same change mends linalg.sqrtm.

question: growth
step_name: call

environments:
  v1-16-1:
    python: "3.12"
    pip: [scipy==1.16.1, numpy==1.26.4]
  v1-16-2:
    python: "3.12"
    pip: [scipy==1.16.2, numpy==1.26.4]
  newest: {python: "3.14", pip: [scipy]}
arms:
  before: {environment: v1-16-1, description: SciPy 1.16.1}
  after: {environment: v1-16-2, description: SciPy 1.16.2}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: scipy}
scales:
  quick: {time_budget: 6s, repeats: 2}
