title: PyArrow leaks when it converts dictionaries
library: PyArrow
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/apache/arrow/issues/37989
  summary: >-
    Making an array from Python dictionaries leaves Python objects alive that nothing uses. It was
    reported for Table.from_pandas on columns that hold lists inside structs.
  related:
    - https://github.com/apache/arrow/issues/41172
fix:
  url: https://github.com/apache/arrow/pull/40412
  status: merged
  summary: The conversion releases its references.

question: growth
step_name: conversion

environments:
  v15-0-2:
    python: "3.12"
    pip: [pyarrow==15.0.2, numpy==1.26.4]
  v16-0-0:
    python: "3.12"
    pip: [pyarrow==16.0.0, numpy==1.26.4]
  newest: {python: "3.14", pip: [pyarrow, numpy]}
arms:
  before: {environment: v15-0-2, description: PyArrow 15.0.2}
  after: {environment: v16-0-0, description: PyArrow 16.0.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: pyarrow}
scales:
  quick: {steps: 300, repeats: 2}
