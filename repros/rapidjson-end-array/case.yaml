title: python-rapidjson keeps what end_array returns
library: python-rapidjson
kind: refcount
tags: [short]
bug:
  url: https://github.com/python-rapidjson/python-rapidjson/issues/160
  summary: >-
    A decoder's end_array can replace each list. When the list is a value in an object, its
    replacement ends up with one reference too many.
fix:
  status: merged
  summary: Release 1.6 gives that reference up.

question: growth
step_name: call

environments:
  v1-5:
    python: "3.9"
    pip: [python-rapidjson==1.5]
  v1-6:
    python: "3.9"
    pip: [python-rapidjson==1.6]
  newest: {python: "3.14", pip: [python-rapidjson]}
arms:
  before: {environment: v1-5, description: python-rapidjson 1.5}
  after: {environment: v1-6, description: python-rapidjson 1.6}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: python-rapidjson}
scales:
  quick: {time_budget: 6s, repeats: 2}
