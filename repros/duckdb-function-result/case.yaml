title: DuckDB keeps what a Python function returns to a query
library: DuckDB
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/duckdb/duckdb-python/issues/224
  summary: >-
    Each value that a scalar Python function returns is converted for the query, and its reference
    is never given up.
fix:
  url: https://github.com/duckdb/duckdb-python/pull/245
  status: merged
  summary: The value is released once it is converted.

question: growth
step_name: query

environments:
  v1-4-4:
    python: "3.12"
    pip: [duckdb==1.4.4, numpy==1.26.4]
  v1-5-0:
    python: "3.12"
    pip: [duckdb==1.5.0, numpy==1.26.4]
  newest: {python: "3.14", pip: [duckdb, numpy]}
arms:
  before: {environment: v1-4-4, description: DuckDB 1.4.4}
  after: {environment: v1-5-0, description: DuckDB 1.5.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: duckdb}
scales:
  quick: {steps: 100, repeats: 2}
