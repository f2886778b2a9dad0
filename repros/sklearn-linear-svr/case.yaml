title: Each fit of LinearSVR leaks a copy of its problem
library: scikit-learn
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/scikit-learn/scikit-learn/pull/34256
  summary: >-
    liblinear copies the samples' pointers, targets and weights before it trains, and frees the copy
    only for classification. With 1,000 samples the report lost about 23 KB with each fit.
fix:
  url: https://github.com/scikit-learn/scikit-learn/pull/34256
  status: merged
  summary: Regression frees the copy too.

question: growth
step_name: fit

environments:
  v1-9-0:
    python: "3.12"
    pip: [scikit-learn==1.9.0, numpy==1.26.4, scipy==1.16.2]
  v1-9-1:
    python: "3.12"
    pip: [scikit-learn==1.9.1, numpy==1.26.4, scipy==1.16.2]
  newest: {python: "3.14", pip: [scikit-learn]}
arms:
  before: {environment: v1-9-0, description: scikit-learn 1.9.0}
  after: {environment: v1-9-1, description: scikit-learn 1.9.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: scikit-learn}
scales:
  quick: {steps: 40, repeats: 2}
