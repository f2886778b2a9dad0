title: attrs keeps the source of every class that it makes
library: attrs
kind: cache
tags: [short]
bug:
  url: https://github.com/python-attrs/attrs/issues/826
  summary: >-
    attrs puts the source of its generated methods into linecache, under a new name for each class.
    The entries outlive the class, and finding a free name gets slower as they pile up.
fix:
  url: https://github.com/python-attrs/attrs/pull/828
  status: merged
  summary: Classes with the same source share one entry.

question: growth
step_name: class

environments:
  v21-2-0:
    python: "3.9"
    pip: [attrs==21.2.0]
  v21-3-0:
    python: "3.9"
    pip: [attrs==21.3.0]
  newest: {python: "3.14", pip: [attrs]}
arms:
  before: {environment: v21-2-0, description: attrs 21.2.0}
  after: {environment: v21-3-0, description: attrs 21.3.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: attrs}
scales:
  quick: {steps: 200, repeats: 2}
