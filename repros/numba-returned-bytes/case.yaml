title: Numba never frees the bytes that compiled code returns
library: Numba
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/numba/numba/issues/6932
  summary: >-
    A bytes value that leaves compiled code is copied into a Python object, and Numba's own buffer
    is not released afterwards.
fix:
  url: https://github.com/numba/numba/pull/6937
  status: merged
  summary: The buffer is released after the copy.
notes:
  - >-
    What is left is another leak: the dispatcher of Numba 0.54.0 appends to a list with each call.

question: growth
step_name: call

environments:
  v0-53-1:
    python: "3.9"
    pip: [numba==0.53.1, numpy==1.20.2, setuptools==69.5.1]
  v0-54-0:
    python: "3.9"
    pip: [numba==0.54.0, numpy==1.20.2, setuptools==69.5.1]
  newest: {python: "3.14", pip: [numba, numpy]}
arms:
  before: {environment: v0-53-1, description: Numba 0.53.1}
  after: {environment: v0-54-0, description: Numba 0.54.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: reduced}
newest: {package: numba}
scales:
  quick: {steps: 200000, repeats: 2}
