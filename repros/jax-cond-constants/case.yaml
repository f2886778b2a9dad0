title: jax.lax.cond keeps the arrays that its branches use
library: JAX
kind: retention
tags: [numerical, short]
bug:
  url: https://github.com/jax-ml/jax/issues/12719
  summary: >-
    The traced branches of a cond go into a cache that holds them strongly, and with them every
    array that they close over.
fix:
  url: https://github.com/jax-ml/jax/commit/8db862c02eea7d06921418023fec578e5880354e
  status: merged
  summary: The cache holds its keys weakly.

question: retention
phase: idle
step_name: call

environments:
  v0-4-30:
    python: "3.12"
    pip: [jax==0.4.30, numpy==1.26.4, scipy==1.16.2]
  v0-4-31:
    python: "3.12"
    pip: [jax==0.4.31, numpy==1.26.4, scipy==1.16.2]
  newest: {python: "3.14", pip: [jax]}
arms:
  before: {environment: v0-4-30, description: JAX 0.4.30}
  after: {environment: v0-4-31, description: JAX 0.4.31}
  newest: {environment: newest}
comparisons:
  fix: {evidence: released, expected: fixed}
newest: {package: jax}
scales:
  quick: {description: Each call has an array of 32 MiB., steps: 4, allowance: 16MiB, repeats: 2}
