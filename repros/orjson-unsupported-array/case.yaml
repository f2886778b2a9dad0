title: orjson keeps each NumPy array that it cannot write itself
library: orjson
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/ijl/orjson/releases/tag/3.9.6
  summary: >-
    orjson asks an array for its C interface, and hands an array of an unknown type on to the
    caller's default function. It does not release the interface, which holds the array.
fix:
  url: https://github.com/ijl/orjson/commit/35119dd56207d187ae2946c48ce7ab5d3232d13b
  status: merged
  summary: It is released.

question: growth
step_name: call

environments:
  v3-9-5:
    python: "3.11"
    pip: [orjson==3.9.5, numpy==1.26.4]
  v3-9-6:
    python: "3.11"
    pip: [orjson==3.9.6, numpy==1.26.4]
  newest: {python: "3.14", pip: [orjson, numpy]}
arms:
  before: {environment: v3-9-5, description: orjson 3.9.5}
  after: {environment: v3-9-6, description: orjson 3.9.6}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: orjson}
scales:
  quick: {time_budget: 6s, repeats: 2}
