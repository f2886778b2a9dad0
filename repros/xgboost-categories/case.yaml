title: XGBoost keeps the categories of every data frame
library: XGBoost
kind: cache
tags: [numerical, short]
bug:
  url: https://github.com/dmlc/xgboost/pull/11961
  summary: >-
    The buffers for a categorical column go into a list that was meant to belong to one conversion.
    It is an attribute of the class, so all conversions share it.
fix:
  url: https://github.com/dmlc/xgboost/pull/11961
  status: merged
  summary: Each conversion has a list of its own.

question: growth
step_name: conversion

environments:
  v3-1-3:
    python: "3.12"
    pip: [xgboost-cpu==3.1.3, numpy==1.26.4, pandas==2.2.1, scipy==1.16.2]
  v3-2-0:
    python: "3.12"
    pip: [xgboost-cpu==3.2.0, numpy==1.26.4, pandas==2.2.1, scipy==1.16.2]
  newest: {python: "3.14", pip: [xgboost-cpu, pandas]}
arms:
  before: {environment: v3-1-3, description: XGBoost 3.1.3}
  after: {environment: v3-2-0, description: XGBoost 3.2.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: xgboost-cpu}
scales:
  quick: {steps: 12000, repeats: 2}
