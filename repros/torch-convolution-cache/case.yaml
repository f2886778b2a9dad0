title: Convolutions on the CPU grow with each new shape
library: PyTorch
kind: not-a-leak
tags: [numerical, short]
bug:
  url: https://github.com/pytorch/pytorch/issues/98688
  summary: >-
    Memory rises quickly when a convolution gets inputs of ever new lengths. oneDNN compiles a
    kernel for each shape and caches it. The caches have a capacity, and the growth ends when they
    are full.
  related:
    - https://github.com/pytorch/pytorch/issues/27971
    - https://github.com/pytorch/pytorch/issues/32037
fix:
  summary: Two environment variables shrink the caches.
notes:
  - The report is of PyTorch 2.0. This case runs 2.14, in the environment of torch-jit-trace-leak.
  - >-
    With the default caches, resident memory rises once more, by 2 MiB, between rounds 45 and 60.
    A run has to go well past that to show that the growth has ended.

question: growth
step_name: round

environments:
  latest:
    python: "3.13"
    conda: [pytorch >=2.14 cpu*, numpy]
    pip: [transformers]
arms:
  before: {description: With the default caches.}
  after:
    description: With the smallest caches.
    variables: {ONEDNN_PRIMITIVE_CACHE_CAPACITY: 0, LRU_CACHE_CAPACITY: 1}
comparisons:
  workaround: {evidence: workaround, expected: not-reproduced}
newest: {package: pytorch, arm: before}
scales:
  quick: {description: A round has 50 new shapes., steps: 200, repeats: 2}
