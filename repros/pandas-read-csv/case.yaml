title: pandas.read_csv leaks in its C parser
library: pandas
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/pandas-dev/pandas/issues/57039
  summary: >-
    In pandas 2.2.0, each read with the C engine leaves allocations behind. A script that read
    thousands of files ran out of memory.
  related:
    - https://github.com/pandas-dev/pandas/issues/51667
fix:
  url: https://github.com/pandas-dev/pandas/pull/57084
  status: merged
  summary: Release 2.2.1 frees them.
notes:
  - >-
    What the fix leaves is older than the regression: pandas 2.1.4 leaks as much as 2.2.1.
  - >-
    The report saw RSS grow by megabytes with each read, and only after an unrelated assignment to
    a large array. This case measures the bytes that stay allocated, and does not show that growth.

question: growth
step_name: batch

environments:
  v2-2-0:
    python: "3.12"
    pip: [pandas==2.2.0, numpy==1.26.4]
  v2-2-1:
    python: "3.12"
    pip: [pandas==2.2.1, numpy==1.26.4]
  v2-1-4:
    python: "3.12"
    pip: [pandas==2.1.4, numpy==1.26.4]
  newest: {python: "3.14", pip: [pandas]}
arms:
  before: {environment: v2-2-0, description: pandas 2.2.0}
  after: {environment: v2-2-1, description: pandas 2.2.1}
  earlier: {environment: v2-1-4, description: pandas 2.1.4}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: reduced}
newest: {package: pandas}
scales:
  quick: {description: A batch has 20 reads., steps: 50, repeats: 2}
