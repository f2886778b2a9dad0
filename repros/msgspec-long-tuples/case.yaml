title: msgspec leaks tuples of more than 16 items
library: msgspec
kind: refcount
tags: [short]
bug:
  url: https://github.com/msgspec/msgspec/issues/379
  summary: >-
    Decoding MessagePack into a tuple of variable length leaks the tuple's items, if there are more
    than 16. Only release 0.14.1 does this.
fix:
  url: https://github.com/msgspec/msgspec/pull/380
  status: merged
  summary: The decoder drops its extra reference.

question: growth
step_name: call

environments:
  v0-14-1:
    python: "3.9"
    pip: [msgspec==0.14.1]
  v0-14-2:
    python: "3.9"
    pip: [msgspec==0.14.2]
  newest: {python: "3.14", pip: [msgspec]}
arms:
  before: {environment: v0-14-1, description: msgspec 0.14.1}
  after: {environment: v0-14-2, description: msgspec 0.14.2}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: msgspec}
scales:
  quick: {time_budget: 2s, repeats: 2}
