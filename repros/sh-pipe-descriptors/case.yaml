title: sh leaves a pipe open for each command
library: sh
kind: handles
tags: [short]
bug:
  url: https://github.com/amoffat/sh/issues/336
  summary: >-
    sh opens a pipe to hear from each child that it starts, and does not close the reading end. A
    program that runs about a thousand commands has no descriptors left.
fix:
  url: https://github.com/amoffat/sh/pull/337
  status: merged
  summary: The parent closes that end.

question: growth
step_name: command

environments:
  v1-12-2:
    python: "3.9"
    pip: [sh==1.12.2]
  v1-12-3:
    python: "3.9"
    pip: [sh==1.12.3]
  newest: {python: "3.14", pip: [sh]}
arms:
  before: {environment: v1-12-2, description: sh 1.12.2}
  after: {environment: v1-12-3, description: sh 1.12.3}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: sh}
scales:
  quick: {steps: 60, repeats: 2}
