title: dateutil keeps every time zone offset
library: dateutil
kind: cache
tags: [short]
bug:
  url: https://github.com/dateutil/dateutil/issues/635
  summary: >-
    tzoffset returns the same object for the same name and offset. To do so it holds on to each one
    that it has made.
fix:
  url: https://github.com/dateutil/dateutil/pull/672
  status: merged
  summary: The cache holds weak references, and keeps only a few recent zones alive.

question: growth
step_name: call

environments:
  v2-7-5:
    python: "3.9"
    pip: [python-dateutil==2.7.5]
  v2-8-0:
    python: "3.9"
    pip: [python-dateutil==2.8.0]
  newest: {python: "3.14", pip: [python-dateutil]}
arms:
  before: {environment: v2-7-5, description: dateutil 2.7.5}
  after: {environment: v2-8-0, description: dateutil 2.8.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: python-dateutil}
scales:
  quick: {time_budget: 2s, repeats: 2}
