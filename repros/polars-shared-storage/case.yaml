title: Polars leaks a header for each array that it borrows
library: Polars
kind: native-heap
tags: [numerical, short]
bug:
  url: https://github.com/pola-rs/polars/pull/21798
  summary: >-
    A join borrows its lists of row numbers as arrays. Each gets a small header, which was marked as
    static and so was never freed. It lies in the jemalloc that the wheel bundles, where malloc's
    counters see nothing.
fix:
  url: https://github.com/pola-rs/polars/pull/21798
  status: merged
  summary: The header has a reference count.

question: growth
step_name: batch

environments:
  v1-25-2:
    python: "3.12"
    pip: [polars==1.25.2]
  v1-26-0:
    python: "3.12"
    pip: [polars==1.26.0]
  newest: {python: "3.14", pip: [polars]}
arms:
  before: {environment: v1-25-2, description: Polars 1.25.2}
  after: {environment: v1-26-0, description: Polars 1.26.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: polars}
scales:
  quick: {description: A batch has 100 joins., steps: 300, repeats: 2}
