title: DataFrame.to_json keeps the values of the frame
library: pandas
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/pandas-dev/pandas/issues/43877
  summary: >-
    From pandas 1.1.0 on, the encoder takes a reference to each column that it does not give up, so
    no frame that was written is freed.
fix:
  url: https://github.com/pandas-dev/pandas/pull/45489
  status: merged
  summary: The reference is given up.

question: growth
step_name: call

environments:
  v1-3-5:
    python: "3.9"
    pip: [pandas==1.3.5, numpy==1.20.2]
  v1-4-0:
    python: "3.9"
    pip: [pandas==1.4.0, numpy==1.20.2]
  newest: {python: "3.14", pip: [pandas]}
arms:
  before: {environment: v1-3-5, description: pandas 1.3.5}
  after: {environment: v1-4-0, description: pandas 1.4.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pandas}
scales:
  quick: {steps: 100, repeats: 2}
