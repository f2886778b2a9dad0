title: Babel keeps every date pattern
library: Babel
kind: cache
tags: [short]
bug:
  url: https://github.com/python-babel/babel/issues/962
  summary: >-
    Parsed date patterns go into a dictionary from which nothing is ever removed. A program that
    builds its patterns from data grows without end.
fix:
  url: https://github.com/python-babel/babel/pull/967
  status: merged
  summary: The patterns go into a cache that drops the least recently used.

question: growth
step_name: batch

environments:
  v2-11-0:
    python: "3.9"
    pip: [babel==2.11.0]
  v2-12-0:
    python: "3.9"
    pip: [babel==2.12.0]
  newest: {python: "3.14", pip: [babel]}
arms:
  before: {environment: v2-11-0, description: Babel 2.11.0}
  after: {environment: v2-12-0, description: Babel 2.12.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: babel}
scales:
  quick: {description: A batch has 100 new patterns., steps: 80, repeats: 2}
