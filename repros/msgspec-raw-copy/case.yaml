title: msgspec's Raw.copy leaks the copy
library: msgspec
kind: refcount
tags: [short]
bug:
  url: https://github.com/msgspec/msgspec/pull/709
  summary: >-
    Raw.copy puts the message into new bytes and wraps them. The wrapper takes a reference of its
    own, and the first one is never released.
fix:
  url: https://github.com/msgspec/msgspec/pull/709
  status: merged
  summary: Raw.copy releases its reference to the bytes.

question: growth
step_name: call

environments:
  v0-18-6:
    python: "3.12"
    pip: [msgspec==0.18.6]
  v0-19-0:
    python: "3.12"
    pip: [msgspec==0.19.0]
  newest: {python: "3.14", pip: [msgspec]}
arms:
  before: {environment: v0-18-6, description: msgspec 0.18.6}
  after: {environment: v0-19-0, description: msgspec 0.19.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: msgspec}
scales:
  quick: {time_budget: 2s, repeats: 2}
