title: SymPy keeps every integer that it has seen
library: SymPy
kind: cache
tags: [numerical, short]
bug:
  url: https://github.com/sympy/sympy/issues/15778
  summary: >-
    Integers have a cache of their own, which has no bound and ignores the setting that turns
    caching off. Each entry also holds what SymPy has worked out about the number.
fix:
  url: https://github.com/sympy/sympy/pull/15803
  status: merged
  summary: Integers go through SymPy's ordinary cache, which keeps 1,000 entries.

question: growth
step_name: batch

environments:
  v1-3:
    python: "3.7"
    pip: [sympy==1.3]
  v1-4:
    python: "3.7"
    pip: [sympy==1.4]
  newest: {python: "3.14", pip: [sympy]}
arms:
  before: {environment: v1-3, description: SymPy 1.3}
  after: {environment: v1-4, description: SymPy 1.4}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: sympy}
scales:
  quick: {description: A batch has 100 new integers., steps: 60, repeats: 2}
