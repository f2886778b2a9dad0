title: pydantic's lazy iterator hides a cycle from the collector
library: pydantic
kind: cycle
tags: [short]
bug:
  url: https://github.com/pydantic/pydantic/issues/9243
  summary: >-
    A field of the type Iterable is wrapped in an iterator that is written in Rust, and that does
    not tell the collector what it holds. A cycle through it is never freed.
fix:
  url: https://github.com/pydantic/pydantic-core/pull/1271
  status: merged
  summary: The iterator reports what it holds.

question: growth
step_name: model

environments:
  v2-7-0:
    python: "3.12"
    pip: [pydantic==2.7.0]
  v2-7-1:
    python: "3.12"
    pip: [pydantic==2.7.1]
  newest: {python: "3.14", pip: [pydantic]}
arms:
  before: {environment: v2-7-0, description: pydantic 2.7.0}
  after: {environment: v2-7-1, description: pydantic 2.7.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pydantic}
scales:
  quick: {time_budget: 6s, repeats: 2}
