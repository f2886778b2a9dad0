title: LightGBM never releases an Arrow table
library: LightGBM
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/microsoft/LightGBM/pull/6314
  summary: >-
    Whoever receives arrays through Arrow's C interface must call their release function. LightGBM
    does not, so each table that it predicts on stays in Arrow's own allocator.
fix:
  url: https://github.com/microsoft/LightGBM/pull/6314
  status: merged
  summary: It releases the arrays and their schema.

question: growth
step_name: prediction

environments:
  v4-3-0:
    python: "3.12"
    pip: [lightgbm==4.3.0, numpy==1.26.4, scipy==1.16.2, pyarrow==16.0.0, cffi==1.17.1]
  v4-4-0:
    python: "3.12"
    pip: [lightgbm==4.4.0, numpy==1.26.4, scipy==1.16.2, pyarrow==16.0.0, cffi==1.17.1]
  newest: {python: "3.14", pip: [lightgbm, pyarrow, cffi]}
arms:
  before: {environment: v4-3-0, description: LightGBM 4.3.0}
  after: {environment: v4-4-0, description: LightGBM 4.4.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: lightgbm}
scales:
  quick: {steps: 100, repeats: 2}
