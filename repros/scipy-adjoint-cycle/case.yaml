title: A LinearOperator's adjoint keeps its matrix until a collection
library: SciPy
kind: cycle
tags: [numerical, short]
bug:
  url: https://github.com/scipy/scipy/pull/22763
  summary: >-
    An operator that wraps a matrix caches its adjoint, which refers back to the operator. Once the
    adjoint has been used, the matrix waits for the collector.
fix:
  url: https://github.com/scipy/scipy/pull/22763
  status: merged
  summary: The adjoint refers to the matrix alone.

question: growth
step_name: product

environments:
  v1-15-2:
    python: "3.12"
    pip: [scipy==1.15.2, numpy==1.26.4]
  v1-15-3:
    python: "3.12"
    pip: [scipy==1.15.3, numpy==1.26.4]
  newest: {python: "3.14", pip: [scipy]}
arms:
  before: {environment: v1-15-2, description: SciPy 1.15.2}
  after: {environment: v1-15-3, description: SciPy 1.15.3}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: scipy}
scales:
  quick: {steps: 60, repeats: 2}
