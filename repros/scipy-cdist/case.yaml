title: scipy's cdist keeps its input arrays
library: SciPy
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/scipy/scipy/issues/14382
  summary: >-
    In SciPy 1.7.0, cdist and pdist keep a reference to each array that they are given. Calling them
    with the same arrays hides it; new arrays are never freed.
  related:
    - https://github.com/scipy/scipy/issues/14502
fix:
  url: https://github.com/scipy/scipy/pull/14384
  status: merged
  summary: The conversion of the arguments gives up its extra reference.

question: growth
step_name: call

environments:
  v1-7-0:
    python: "3.9"
    pip: [scipy==1.7.0, numpy==1.20.2]
  v1-7-1:
    python: "3.9"
    pip: [scipy==1.7.1, numpy==1.20.2]
  newest: {python: "3.14", pip: [scipy]}
arms:
  before: {environment: v1-7-0, description: SciPy 1.7.0}
  after: {environment: v1-7-1, description: SciPy 1.7.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: scipy}
scales:
  quick: {time_budget: 2s, repeats: 2}
