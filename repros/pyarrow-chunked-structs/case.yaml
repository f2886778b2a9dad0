title: PyArrow leaks all chunks but the last of a struct column
library: PyArrow
kind: refcount
tags: [numerical, short]
bug:
  url: https://issues.apache.org/jira/browse/ARROW-11855
  summary: >-
    to_pandas converts each field of each chunk to a NumPy array, and has one slot for a field. Each
    chunk overwrites the one before without releasing it.
fix:
  url: https://github.com/apache/arrow/pull/9626
  status: merged
  summary: There is a slot for each field of each chunk.

question: growth
step_name: call

environments:
  v3-0-0:
    python: "3.9"
    pip: [pyarrow==3.0.0, numpy==1.20.2, pandas==1.4.1]
  v4-0-0:
    python: "3.9"
    pip: [pyarrow==4.0.0, numpy==1.20.2, pandas==1.4.1]
  newest: {python: "3.14", pip: [pyarrow, numpy, pandas]}
arms:
  before: {environment: v3-0-0, description: PyArrow 3.0.0}
  after: {environment: v4-0-0, description: PyArrow 4.0.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pyarrow}
scales:
  quick: {time_budget: 6s, repeats: 2}
