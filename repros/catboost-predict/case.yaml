title: CatBoost leaks with each prediction
library: CatBoost
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/catboost/catboost/issues/1835
  summary: >-
    Each prediction builds a Pool from its rows, and a little native memory stays after the Pool is
    gone. Services that predict on small batches ran out of memory after millions of calls.
  related:
    - https://github.com/catboost/catboost/issues/1730
    - https://github.com/catboost/catboost/issues/892
fix:
  status: merged
  summary: Release 1.0.0 has the change that closed the report.
notes:
  - >-
    CatBoost brings its own allocator, so the leak shows in resident pages and not in malloc's heap.
  - >-
    The report still saw a very small rise after the fix, in a run of hours. This run is too short
    to rule that out.

question: growth
step_name: batch

environments:
  v0-26-1:
    python: "3.9"
    pip: [catboost==0.26.1, numpy==1.20.2, scipy==1.7.1]
  v1-0-0:
    python: "3.9"
    pip: [catboost==1.0.0, numpy==1.20.2, scipy==1.7.1]
  newest: {python: "3.14", pip: [catboost]}
arms:
  before: {environment: v0-26-1, description: CatBoost 0.26.1}
  after: {environment: v1-0-0, description: CatBoost 1.0.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: catboost}
scales:
  quick: {description: A batch has 300 predictions of 150 rows., steps: 50, repeats: 2}
