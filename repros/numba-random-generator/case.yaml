title: Numba leaks with each NumPy generator that it is given
library: Numba
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/numba/numba/issues/9103
  summary: >-
    To pass a random generator into compiled code, Numba casts three of its function pointers with
    ctypes. It keeps the arguments and the result of each cast.
fix:
  url: https://github.com/numba/numba/pull/9756
  status: merged
  summary: Those references are released.

question: growth
step_name: call

environments:
  v0-60-0:
    python: "3.12"
    pip: [numba==0.60.0, numpy==1.26.4]
  v0-61-0:
    python: "3.12"
    pip: [numba==0.61.0, numpy==1.26.4]
  newest: {python: "3.14", pip: [numba, numpy]}
arms:
  before: {environment: v0-60-0, description: Numba 0.60.0}
  after: {environment: v0-61-0, description: Numba 0.61.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: numba}
scales:
  quick: {time_budget: 6s, repeats: 2}
