title: Bottleneck keeps each array that it has to flatten
library: Bottleneck
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/pydata/bottleneck/issues/521
  summary: >-
    rankdata flattens an array of several dimensions, and forgets the reference that it had taken to
    the original.
fix:
  url: https://github.com/pydata/bottleneck/commit/14d6c863729341cf58b7431b614ba794eeb61240
  status: merged
  summary: That reference is released.

question: growth
step_name: call

environments:
  v1-6-0:
    python: "3.12"
    pip: [bottleneck==1.6.0, numpy==2.3.2]
  v1-6-1:
    python: "3.12"
    pip: [bottleneck==1.6.1, numpy==2.3.2]
  newest: {python: "3.14", pip: [bottleneck]}
arms:
  before: {environment: v1-6-0, description: Bottleneck 1.6.0}
  after: {environment: v1-6-1, description: Bottleneck 1.6.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: bottleneck}
scales:
  quick: {time_budget: 6s, repeats: 2}
