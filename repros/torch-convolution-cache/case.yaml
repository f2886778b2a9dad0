title: Convolutions on the CPU grow with each new shape
library: PyTorch
kind: not-a-leak
tags: [numerical, short]
bug:
  url: https://github.com/pytorch/pytorch/issues/98688
  summary: >-
    Memory rises quickly when a convolution gets inputs of ever new lengths. oneDNN compiles a
    kernel for each shape and caches it. The caches have a capacity, and live memory stops growing
    when they are full.
  related:
    - https://github.com/pytorch/pytorch/issues/27971
    - https://github.com/pytorch/pytorch/issues/32037
fix:
  summary: Two environment variables shrink the caches.
notes:
  - The report is of PyTorch 2.0. This case runs 2.14, in the environment of torch-jit-trace-leak.
  - >-
    The quick scale does not show all that happens. With the default caches, resident pages outside
    malloc go on rising, by 2 MiB about every 60 rounds, so a run of 200 rounds is inconclusive. In
    one run of 2,000 rounds they rose by 61 MiB and then fell by 48 MiB at once, and the verdict was
    not-reproduced.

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
  quick: {description: A round has 50 new shapes., steps: 100, every_step: true, repeats: 2}
