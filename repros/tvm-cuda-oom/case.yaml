title: Many TVM tasks in one process run out of host memory
library: TVM
kind: retention
tags: [default, numerical]
bug:
  url: https://github.com/VertexC/dl-infer-perf/issues/2
  summary: >-
    A benchmark compiled and ran one PyTorch model after another with TVM, in one process, until
    a cuda build died with "Cannot allocate memory". The same task was fine alone. What ran out
    was the host's memory and not the GPU's: the error came from Python forking to start nvcc.
  related:
    - https://github.com/apache/tvm/pull/7960
fix:
  url: https://github.com/VertexC/dl-infer-perf/commit/109fa8c
  status: merged
  summary: Each task runs in a process of its own, which gives back everything when it ends.
notes:
  - >-
    Whether a fork fails depends on the kernel's overcommit setting, which leaklab leaves alone.
    So the failure is reproduced as a budget on the memory of all processes together.
  - >-
    The reporter's TVM, of February 2021, kept the weights of every build until pull request 7960
    fixed that in May. Both arms run on TVM 0.19 with that fix taken back out, as in
    tvm-rebuild-leak. With the fix in, one process stays within the budget, so the workaround is no
    longer needed.
  - >-
    The order of the tasks does not decide it. Whatever the order, the largest model's last task
    starts with the weights of its earlier ones still held. The reversed arm has the order in which
    nothing else is.
  - >-
    The budget leaves room for what a long-lived process keeps without that leak, which is mostly
    memory that was freed and that malloc still holds. That is why the fixed TVM peaks above a
    process for each task at the faithful scale; the quick scale's one layer leaves no such gaps.
  - >-
    Upstream's benchmark gave each model four tasks: batch 1 and 2, on cuda and on llvm. Here each
    target builds all tasks for itself, since an llvm build needs more copies of the weights and
    would set the budget for both. nvcc's memory counts towards the budget.
  - >-
    TVM is 0.19.0 (commit c4dc0c29ff) as built by a third party, the XTC project, and pinned
    by hash. Apache's own wheels on PyPI have no Relay. To measure your own build, add
    `--python ARM=/path/to/python` to the command below.
  - >-
    That wheel has no CUDA back end. On cuda, an add-on brings one: TVM's own CUDA runtime, compiled
    from the wheel's sources, and a few lines of ours that pass its code generator's output to nvcc.

question: budget
step_name: task
budget: {reference: alone, factor: 1.4}

environments_file: environments.yaml

arms:
  before:
    description: All tasks in one process, on a TVM without pull request 7960, like the reporter's.
    patches: &reporters-tvm
      - package: tvm
        file: src/runtime/graph_executor/graph_executor_factory.h
        sha256: bbf1ebbf2d27ca7b14bba9c4748b618a0c2f12bd5701e2997d655a4716a0234d
        edits:
          - {find: "*value[lhs].operator->()", replace: "value[lhs].ToDLPack()->dl_tensor"}
          - {find: "*value[rhs].operator->()", replace: "value[rhs].ToDLPack()->dl_tensor"}
    variables: {MODE: one-process}
  after:
    description: A new process for each task, on the same TVM.
    patches: *reporters-tvm
    variables: {MODE: process-per-task}
  fixed-tvm:
    description: All tasks in one process, on TVM 0.19 as it is.
    variables: {MODE: one-process}
  reversed:
    description: As before, with the largest tasks first, when the least has piled up.
    patches: *reporters-tvm
    repeats: 1
    variables: {MODE: reversed}
  alone:
    description: Only the largest task, which sets the budget.
    patches: *reporters-tvm
    steps: 1
    variables: {MODE: largest-alone}

comparisons:
  fix:
    description: A process for each task
    evidence: script
    expected: fixed
  fixed-tvm:
    description: Still one process, on a TVM with pull request 7960
    after: fixed-tvm
    evidence: forward-ported
    expected: fixed
newest:
  not_run: The newest TVM has neither Relay nor the graph executor, which the reproduction needs.

targets:
  llvm:
  cuda:
    environments: {tvm: tvm-cuda}
    without_gpu: [before, after, fixed-tvm, reversed, alone]
    without_gpu_note: >-
      TVM generated CUDA and nvcc compiled it. No kernel ran, and the executors' buffers were
      on the host.

scales:
  quick:
    description: One dense layer with 128 MiB of weights, at batch 1 to 5.
    steps: 5
    repeats: 1
    variables:
      TASKS: dense:1 dense:2 dense:3 dense:4 dense:5
  faithful:
    description: >-
      The report's mobilenet_v2, resnet50 and vgg16, at batch 1 and 2. vgg16, which decides the
      peak, has all four of its tasks.
    steps: 8
    repeats: 1
    variables:
      TASKS: mobilenet_v2:1 mobilenet_v2:2 resnet50:1 resnet50:2 vgg16:1 vgg16:1 vgg16:2 vgg16:2

limits: {memory: 8GiB, time: 60min}

reported:
  - label: RSS after task 1
    value: 1190MiB
    arm: before
    step: 1
    explanation: &another-process >-
      Upstream's process held a CUDA context and executed its cuda tasks, and our first four tasks
      need not be upstream's four. That is the likely reason where the levels are lower.
  - {label: RSS after task 2, value: 1376MiB, arm: before, step: 2, explanation: *another-process}
  - {label: RSS after task 3, value: 1462MiB, arm: before, step: 3, explanation: *another-process}
  - {label: RSS after task 4, value: 1732MiB, arm: before, step: 4, explanation: *another-process}
