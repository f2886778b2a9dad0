title: jq's ltrimstr leaks for each value that is no string
library: jq
kind: native-heap
tags: [short]
bug:
  url: https://github.com/jqlang/jq/pull/2977
  summary: >-
    ltrimstr passes on a value that is no string. It first has startswith make an error for it, and
    drops that error without freeing it.
fix:
  url: https://github.com/jqlang/jq/pull/2977
  status: merged
  summary: The error is freed.

question: growth
step_name: batch
command:
  - jq
  - --null-input
  - --unbuffered
  - range(1e9) | reduce range(2000) as $n (0; . + ([$n | try ltrimstr("id-") catch $n] | length))
sampling: {match: "^2000$"}

environments:
  v1-7: {conda: [jq ==1.7]}
  v1-7-1: {conda: [jq ==1.7.1]}
  newest: {conda: [jq]}
arms:
  before: {environment: v1-7, description: jq 1.7}
  after: {environment: v1-7-1, description: jq 1.7.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: jq}
scales:
  quick: {description: A batch has 2000 numbers., steps: 100, repeats: 2}
