title: ONNX Runtime keeps the strings that it is fed
library: ONNX Runtime
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/microsoft/onnxruntime/issues/22271
  summary: >-
    When a session gets its strings as a Python list, the binding takes a reference to each and
    never gives it back. A service that classifies new texts keeps them all.
fix:
  url: https://github.com/microsoft/onnxruntime/pull/23105
  status: merged
  summary: The binding releases each item after it has copied it.

question: growth
step_name: run

environments:
  v1-20-1:
    python: "3.12"
    pip: [onnxruntime==1.20.1, numpy==1.26.4, onnx==1.17.0]
  v1-21-0:
    python: "3.12"
    pip: [onnxruntime==1.21.0, numpy==1.26.4, onnx==1.17.0]
  newest: {python: "3.14", pip: [onnxruntime, onnx]}
arms:
  before: {environment: v1-20-1, description: ONNX Runtime 1.20.1}
  after: {environment: v1-21-0, description: ONNX Runtime 1.21.0}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: onnxruntime}
scales:
  quick: {time_budget: 2s, repeats: 2}
