title: Made-up GPU leaks, to check leaklab itself
bug:
  summary: No library's bug. Each arm loses a known amount of GPU memory, or none.
fix:
  summary: The same work, with the memory freed.
question: growth

environments:
  here: {interpreter: python3}  # with a PyTorch that can use the GPU

arms:
  tensors:
    description: Keeps a tensor of 1 MiB in each step.
    variables: {WORK: tensor, KEEP: "yes"}
  tensors-freed:
    variables: {WORK: tensor, KEEP: "no"}
  driver:
    description: Keeps 4 MiB from the driver in each step, which PyTorch does not know of.
    variables: {WORK: driver, KEEP: "yes"}
  driver-freed:
    variables: {WORK: driver, KEEP: "no"}
  child:
    description: A child process keeps 4 MiB from the driver in each step.
    variables: {WORK: child, KEEP: "yes"}
  child-freed:
    variables: {WORK: child, KEEP: "no"}
  cache:
    description: Frees an ever larger tensor, so that only PyTorch's cache grows.
    variables: {WORK: ever-larger, KEEP: "no"}
  exhausted:
    description: Keeps a tensor of 1 MiB in each step, until the 64 MiB that it may have are gone.
    variables: {WORK: tensor, KEEP: "yes", MOST_MIB: 64}

comparisons:
  tensors: {before: tensors, after: tensors-freed, evidence: emulated, expected: fixed}
  driver: {before: driver, after: driver-freed, evidence: emulated, expected: fixed}
  child: {before: child, after: child-freed, evidence: emulated, expected: fixed}
  cache: {before: cache, after: tensors-freed, evidence: emulated, expected: not-reproduced}
  exhausted: {before: exhausted, after: tensors-freed, evidence: emulated, expected: fixed}

targets:
  cuda:

scales:
  quick: {steps: 80, repeats: 1}

limits: {memory: 8GiB, time: 3min}
