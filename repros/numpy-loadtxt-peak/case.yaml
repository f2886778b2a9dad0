title: numpy.loadtxt needs many times the size of its result
library: NumPy
kind: peak
tags: [numerical, short]
bug:
  url: https://github.com/numpy/numpy/pull/20580
  summary: >-
    loadtxt parses up to 50,000 rows at a time into lists of Python floats, and only then makes an
    array of them.
fix:
  url: https://github.com/numpy/numpy/pull/20580
  status: merged
  summary: A parser in C writes straight into the array.
notes:
  - The pull request was made for speed. This case measures what it did to the peak.

question: budget
budget: {reference: result, factor: 2}
step_name: read

environments:
  v1-22-4:
    python: "3.9"
    pip: [numpy==1.22.4]
  v1-23-0:
    python: "3.9"
    pip: [numpy==1.23.0]
  newest: {python: "3.14", pip: [numpy]}
arms:
  before: {environment: v1-22-4, description: NumPy 1.22.4}
  after: {environment: v1-23-0, description: NumPy 1.23.0}
  result:
    environment: v1-23-0
    description: NumPy 1.23.0, making the same array with no parser.
    variables: {ONLY_THE_RESULT: "yes"}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: numpy}
scales:
  quick: {description: The result has 23 MiB., steps: 3, repeats: 2}
