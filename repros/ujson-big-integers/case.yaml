title: ujson leaks the digits of large integers
library: ujson
kind: native-heap
tags: [short]
bug:
  url: https://github.com/advisories/GHSA-wgvc-ghv9-3pmm
  summary: >-
    To parse an integer that does not fit in 64 bits, ujson 5.4.0 to 5.11.0 copy its digits and
    never free the copy. Whoever sends the JSON chooses how much is lost. This is CVE-2026-32874.
fix:
  url: https://github.com/ultrajson/ultrajson/releases/tag/5.12.0
  status: merged
  summary: The copy is freed.

question: growth
step_name: call

environments:
  v5-11-0:
    python: "3.12"
    pip: [ujson==5.11.0]
  v5-12-0:
    python: "3.12"
    pip: [ujson==5.12.0]
  newest: {python: "3.14", pip: [ujson]}
arms:
  before: {environment: v5-11-0, description: ujson 5.11.0}
  after: {environment: v5-12-0, description: ujson 5.12.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: ujson}
scales:
  quick: {time_budget: 6s, repeats: 2}
