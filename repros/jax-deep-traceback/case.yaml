title: JAX keeps a frame of each very deep call stack
library: JAX
kind: refcount
tags: [numerical, short]
bug:
  url: https://github.com/jax-ml/jax/issues/30930
  summary: >-
    JAX records up to 512 frames of the call stack with its work. If the stack is deeper, it keeps a
    reference to the next frame, and so to the local variables of that frame and of its callers.
fix:
  url: https://github.com/jax-ml/jax/commit/a56a38ba8922bdf3bc890671e220cf195b168b0a
  status: merged
  summary: The last frame is released too.

question: growth
step_name: call

environments:
  v0-7-0:
    python: "3.12"
    pip: [jax==0.7.0, numpy==1.26.4, scipy==1.16.2]
  v0-7-1:
    python: "3.12"
    pip: [jax==0.7.1, numpy==1.26.4, scipy==1.16.2]
  newest: {python: "3.14", pip: [jax]}
arms:
  before: {environment: v0-7-0, description: JAX 0.7.0}
  after: {environment: v0-7-1, description: JAX 0.7.1}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: jax}
scales:
  quick: {steps: 100, repeats: 2}
