title: h5py 3.15 leaks objects in every operation
library: h5py
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/h5py/h5py/issues/2771
  summary: >-
    Opening a file, writing an attribute and most other operations leave a few small Python objects
    behind. h5py 3.14 does not.
  related:
    - https://github.com/h5py/h5py/issues/2888
fix:
  status: merged
  summary: Release 3.16.0 no longer loses them.

question: growth
step_name: file

environments:
  v3-15-1:
    python: "3.12"
    pip: [h5py==3.15.1, numpy==1.26.4]
  v3-16-0:
    python: "3.12"
    pip: [h5py==3.16.0, numpy==1.26.4]
  newest: {python: "3.14", pip: [h5py]}
arms:
  before: {environment: v3-15-1, description: h5py 3.15.1}
  after: {environment: v3-16-0, description: h5py 3.16.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: h5py}
scales:
  quick: {steps: 200, repeats: 2}
