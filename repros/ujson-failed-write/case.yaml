title: ujson.dump leaks its text when the write fails
library: ujson
kind: refcount
tags: [short]
bug:
  url: https://github.com/advisories/GHSA-c38f-wx89-p2xg
  summary: >-
    If the file's write raises an error, dump returns without releasing the string that it has made.
    Each failure loses the whole document. This is CVE-2026-44660.
fix:
  url: https://github.com/ultrajson/ultrajson/releases/tag/5.12.1
  status: merged
  summary: The string is released after a failure too.

question: growth
step_name: call

environments:
  v5-12-0:
    python: "3.12"
    pip: [ujson==5.12.0]
  v5-12-1:
    python: "3.12"
    pip: [ujson==5.12.1]
  newest: {python: "3.14", pip: [ujson]}
arms:
  before: {environment: v5-12-0, description: ujson 5.12.0}
  after: {environment: v5-12-1, description: ujson 5.12.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: ujson}
scales:
  quick: {time_budget: 6s, repeats: 2}
