title: torch.jit.trace keeps every model's types
library: PyTorch
kind: cache
tags: [default, numerical]
bug:
  url: https://github.com/huggingface/transformers/pull/16691
  summary: >-
    Tracing a model registers a TorchScript class for each of its modules, and the registries
    keep those classes after the model is gone. The transformers test suite traces many
    small models in one process, and lost about 20 MB with each call of its helper.
  related:
    - https://github.com/pytorch/pytorch/issues/35600
    - https://github.com/pytorch/pytorch/issues/58109
    - https://github.com/pytorch/pytorch/issues/86537
fix:
  url: https://github.com/huggingface/transformers/pull/16691
  status: merged
  summary: >-
    After each model, the helper clears TorchScript's class registry, concrete type store and
    class state. The fix is in the calling code; PyTorch itself is unchanged.
notes:
  - >-
    On PyTorch 2.14 the clearing is still needed. What it leaves there comes in jumps, each twice
    as large and twice as late as the last, as from a buffer that grows with every trace.

question: growth
step_name: trace

environments:
  april-2022:
    python: "3.9"
    conda: [pytorch ==1.11.0 cpu*, numpy <1.23]
    pip: [transformers==4.18.0]
  latest:
    python: "3.13"
    conda: [pytorch >=2.14 cpu*, numpy]
    pip: [transformers]
  april-2022-cuda:
    python: "3.9"
    cuda: "11.2"
    conda: [pytorch ==1.11.0 cuda*, numpy <1.23]
    pip: [transformers==4.18.0]
  latest-cuda:
    python: "3.13"
    pip: [torch==2.14.1, numpy, transformers]  # conda-forge has no CUDA build of it
    carry: []  # any recent PyTorch will do, and the verdict names it

arms:
  before:
    description: PyTorch 1.11 and transformers 4.18, with no clearing.
    environment: april-2022
    variables: {CLEAR_REGISTRIES: "no"}
  after:
    description: PyTorch 1.11 and transformers 4.18, clearing after each model.
    environment: april-2022
    variables: {CLEAR_REGISTRIES: "yes"}
  latest-before:
    description: PyTorch 2.14 and transformers 5.27, with no clearing.
    environment: latest
    variables: {CLEAR_REGISTRIES: "no"}
  latest-after:
    description: PyTorch 2.14 and transformers 5.27, clearing after each model.
    environment: latest
    variables: {CLEAR_REGISTRIES: "yes"}

comparisons:
  april-2022:
    description: PyTorch 1.11, of April 2022
    evidence: script
    expected: reduced
  latest:
    description: PyTorch 2.14, the latest in December 2026
    before: latest-before
    after: latest-after
    evidence: script
    expected: reduced
newest: {package: pytorch, arm: latest-before}

targets:
  llvm:
  cuda:
    environments: {april-2022: april-2022-cuda, latest: latest-cuda}

scales:
  quick:
    description: A BERT of the size that the transformers tests use.
    steps: 24
    repeats: 1
  faithful:
    description: The same BERT, for longer. The pull request names no model and no count.
    steps: 64

limits: {memory: 4GiB, time: 20min}

reported:
  - label: Growth per call, before the fix
    value: 20MiB
    arm: before
    since_step: 8
    step: 64
    explanation: >-
      The loss grows with the number of modules traced. Upstream's helper traces each class of a
      model family in one call, and the pull request does not say which family gave its figure.
      A call here traces one BertModel.
  - label: Growth per call, after the fix
    value: 0.04MiB
    arm: after
    since_step: 8
    step: 64
    explanation: >-
      The model is not upstream's, as above. RSS also moves in steps of some hundred KiB, which
      is coarse for a figure this small; the verdict uses the live heap.
