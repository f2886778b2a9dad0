title: DataFrame.to_json leaks for each date with a time zone
library: pandas
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/pandas-dev/pandas/issues/62204
  summary: The encoder reads the fields of each date as attributes, and releases none of them.
fix:
  url: https://github.com/pandas-dev/pandas/pull/62210
  status: merged
  summary: It releases them.

question: growth
step_name: call

environments:
  v2-3-2:
    python: "3.12"
    pip: [pandas==2.3.2, numpy==1.26.4]
  v2-3-3:
    python: "3.12"
    pip: [pandas==2.3.3, numpy==1.26.4]
  newest: {python: "3.14", pip: [pandas]}
arms:
  before: {environment: v2-3-2, description: pandas 2.3.2}
  after: {environment: v2-3-3, description: pandas 2.3.3}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pandas}
scales:
  quick: {time_budget: 6s, repeats: 2}
