title: MultiDict leaks after a key is removed
library: multidict
kind: refcount
tags: [short]
bug:
  url: https://github.com/aio-libs/multidict/issues/1232
  summary: >-
    A MultiDict from which keys have been popped or deleted does not release all that it holds when
    it is cleared or freed.
  related:
    - https://github.com/aio-libs/multidict/issues/1273
fix:
  url: https://github.com/aio-libs/multidict/pull/1233
  status: merged
  summary: Clearing releases everything, also after removals.
notes:
  - A later report says that pop still leaks in 6.6.4. This reproduction does not show that.

question: growth
step_name: call

environments:
  v6-6-3:
    python: "3.12"
    pip: [multidict==6.6.3]
  v6-6-4:
    python: "3.12"
    pip: [multidict==6.6.4]
  newest: {python: "3.14", pip: [multidict]}
arms:
  before: {environment: v6-6-3, description: multidict 6.6.3}
  after: {environment: v6-6-4, description: multidict 6.6.4}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: multidict}
scales:
  quick: {time_budget: 2s, repeats: 2}
