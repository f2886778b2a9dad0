title: PyArrow's read_csv keeps its caller's table until a collection
library: PyArrow
kind: cycle
tags: [numerical, short]
bug:
  url: https://issues.apache.org/jira/browse/ARROW-13187
  summary: >-
    read_csv asks for the signal handlers. Before Python 3.8.10 and 3.9.5 that leaves a cycle which
    holds the calling frames, and so the table.
fix:
  url: https://github.com/apache/arrow/pull/10609
  status: merged
  summary: PyArrow breaks the cycle itself on those Pythons.

question: growth
step_name: read

environments:
  v4-0-1:
    python: "3.9.4"
    pip: [pyarrow==4.0.1, numpy==1.20.2]
  v5-0-0:
    python: "3.9.4"
    pip: [pyarrow==5.0.0, numpy==1.20.2]
  newest: {python: "3.14", pip: [pyarrow]}
arms:
  before: {environment: v4-0-1, description: PyArrow 4.0.1}
  after: {environment: v5-0-0, description: PyArrow 5.0.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pyarrow}
scales:
  quick: {steps: 60, repeats: 2}
