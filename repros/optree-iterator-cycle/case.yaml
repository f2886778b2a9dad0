title: optree's iterator hides a cycle from the collector
library: optree
kind: cycle
tags: [numerical, short]
bug:
  url: https://github.com/metaopt/optree/pull/290
  summary: >-
    The iterator over a tree holds its is_leaf function, and does not tell the collector. An object
    that iterates with one of its own methods is never freed.
fix:
  url: https://github.com/metaopt/optree/pull/290
  status: merged
  summary: The iterator reports the function to the collector.

question: growth
step_name: walk

environments:
  v0-19-1:
    python: "3.12"
    pip: [optree==0.19.1]
  v0-20-0:
    python: "3.12"
    pip: [optree==0.20.0]
  newest: {python: "3.14", pip: [optree]}
arms:
  before: {environment: v0-19-1, description: optree 0.19.1}
  after: {environment: v0-20-0, description: optree 0.20.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: optree}
scales:
  quick: {time_budget: 6s, repeats: 2}
