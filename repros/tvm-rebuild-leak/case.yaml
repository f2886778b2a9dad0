title: TVM keeps the weights of every build
library: TVM
kind: retention
tags: [default, numerical]
bug:
  url: https://github.com/apache/tvm/issues/7399
  summary: >-
    A program that builds a model and creates its graph executor, again and again, grows by about
    the size of the model's weights each time. Without the executor, it was reported to level off.
  related:
    - https://github.com/apache/tvm/issues/17740
    - https://github.com/apache/tvm/pull/9482
fix:
  url: https://github.com/apache/tvm/pull/7960
  status: merged
  summary: >-
    To sort the weights by size, the executor's factory exported each one through DLPack, which
    takes a reference, and never released it. The fix reads the size in place. Upstream never
    confirmed that this was the issue's cause.
notes:
  - >-
    The fault explains nearly all of the report. It costs the size of the weights in each build:
    97.5 MiB for resnet50, where the report shows 104 to 120 MB.
  - >-
    No TVM binary from before the fix is published. The before arm compiles the one file, with the
    fix taken back out, into a library that replaces that part of TVM 0.19. The unedited arm does
    the same with no edit, to show that the method itself changes nothing.
  - >-
    What is left in TVM 0.19 is another leak. The control arm creates no executor and loses the
    same amount, so it lies in `relay.build`. Upstream saw that arm's RSS level off; here too RSS
    can stand still for several builds, while the live heap rises with each.
  - >-
    That remainder comes from the pass `CommonSubexprElimTIR`, which is later than the report and
    has a cache for each thread that it never clears. Constant folding runs the pass in builds of
    its own, which `disabled_pass` does not reach, so the no-cse arm turns off both. In a separate
    run of resnet50 with only the pass off, 7.8 MiB per build stayed on llvm and 6.5 MiB on cuda.
  - >-
    To avoid it, build with `disabled_pass=["tir.CommonSubexprElimTIR", "FoldConstant"]`, which
    leaves constants to be computed in each inference. Our own patch, `cse-cache.patch`, keeps both
    passes. It runs each build on a thread of its own, since the cache ends with its thread. It is
    in Python, because the wheel lacks the headers that the pass's C++ needs.
  - >-
    The remainder grows with the amount of generated code, and the fault with the weights. The quick
    scale has large weights and hardly any code, so there the fix removes a larger share, and the
    workaround a smaller one.
  - >-
    TVM 0.27 has neither Relay nor the graph executor. The latest arm builds the same model with
    Relax, so it shows what an upgrade gives and tests no single change.
  - >-
    TVM 0.19 is 0.19.0 (commit c4dc0c29ff) as built by a third party, the XTC project, and pinned
    by hash. Apache's own wheels on PyPI have no Relay. To try a fix of your own, run
    `leaklab verify tvm-rebuild-leak --after my.patch`. To measure your own build, add
    `--python after=/path/to/python` to the command below.
  - >-
    That wheel has no CUDA back end. On cuda, an add-on brings one: TVM's own CUDA runtime, compiled
    from the wheel's sources, and a few lines of ours that pass its code generator's output to nvcc.

question: growth
step_name: build

environments_file: environments.yaml
environments:
  latest:
    python: "3.12"
    conda: [pytorch * cpu*, torchvision >=0.28 cpu*]
    pip: [apache-tvm]
    carry: [apache-tvm, apache-tvm-ffi]
    variables:
      TVM_FFI_DISABLE_TORCH_C_DLPACK: 1  # or the import may compile an extension
  latest-cuda:
    python: "3.12"
    cuda: "13.0"
    conda:
      - pytorch * cpu*
      - torchvision >=0.28 cpu*
      - gxx 13.*
      - cuda-nvcc-tools
      - cuda-nvvm-impl
      - cuda-nvvm-dev_linux-64
      - cuda-crt-dev_linux-64
      - cuda-cudart-dev
      - cuda-driver-dev
    pip: [apache-tvm]
    carry: [apache-tvm, apache-tvm-ffi]
    variables:
      TVM_FFI_DISABLE_TORCH_C_DLPACK: 1
      TVM_CUDA_COMPILE_MODE: nvcc

arms:
  before:
    description: TVM 0.19, with pull request 7960 taken back out.
    environment: tvm
    patches:
      - &factory
        package: tvm
        file: src/runtime/graph_executor/graph_executor_factory.h
        sha256: bbf1ebbf2d27ca7b14bba9c4748b618a0c2f12bd5701e2997d655a4716a0234d
        edits:
          - {find: "*value[lhs].operator->()", replace: "value[lhs].ToDLPack()->dl_tensor"}
          - {find: "*value[rhs].operator->()", replace: "value[rhs].ToDLPack()->dl_tensor"}
    variables: {CREATE_EXECUTOR: "yes"}
  after:
    description: TVM 0.19, which has the fix.
    environment: tvm
    variables: {CREATE_EXECUTOR: "yes"}
  no-cse:
    description: TVM 0.19, with CommonSubexprElimTIR and constant folding turned off.
    environment: tvm
    variables: {CREATE_EXECUTOR: "yes", DISABLED_PASSES: tir.CommonSubexprElimTIR FoldConstant}
  cse-patch:
    description: TVM 0.19, with our patch that frees the cache of CommonSubexprElimTIR.
    environment: tvm
    patches: [cse-cache.patch]
    variables: {CREATE_EXECUTOR: "yes"}
  unedited:
    description: TVM 0.19, with the unedited file compiled as for before.
    environment: tvm
    patches: [{<<: *factory, edits: []}]
    repeats: 1
    targets: [llvm]
    variables: {CREATE_EXECUTOR: "yes"}
  control:
    description: TVM 0.19, building without creating an executor.
    environment: tvm
    repeats: 1
    targets: [llvm]
    variables: {CREATE_EXECUTOR: "no"}
  latest:
    description: Apache's TVM 0.27, with Relax.
    environment: latest
    script: latest.py

comparisons:
  fix:
    description: Pull request 7960
    evidence: forward-ported
    expected: reduced
  workaround:
    description: Turning off the passes that leak the rest
    before: after
    after: no-cse
    evidence: workaround
    expected: reduced
  our-patch:
    description: Our own patch for the rest, which is not upstream's
    before: after
    after: cse-patch
    evidence: proposed
    expected: reduced
  upgrade:
    description: From TVM 0.19 to 0.27, the latest in December 2026
    before: after
    after: latest
    evidence: released
    expected: fixed
newest: {package: apache-tvm, arm: latest}

targets:
  llvm:
  cuda:
    environments: {tvm: tvm-cuda, latest: latest-cuda}
    without_gpu: [before, after, no-cse, cse-patch, latest]
    without_gpu_note: >-
      TVM generated CUDA and nvcc compiled it. No kernel ran, and any executor's buffers were on
      the host.

scales:
  quick:
    description: One dense layer with 16 MiB of weights.
    steps: 16
    repeats: 1
    variables: {MODEL: dense}
  faithful:
    description: resnet50 on one 224 by 224 image, built 11 times, as reported.
    steps: 11
    repeats: 1
    variables: {MODEL: resnet50}

limits: {memory: 4GiB, time: 60min}

reported:
  - label: RSS before the first build
    value: 235MiB
    arm: before
    step: 0
    explanation: >-
      The issue's script takes its first figure straight after its imports. Ours comes after
      set-up, with resnet50 already traced and imported into Relay.
  - {label: RSS after build 1, value: 907MiB, arm: before, step: 1}
  - {label: RSS after build 2, value: 1153MiB, arm: before, step: 2}
  - {label: RSS after build 3, value: 1273MiB, arm: before, step: 3}
  - {label: RSS after build 4, value: 1386MiB, arm: before, step: 4}
  - {label: RSS after build 5, value: 1490MiB, arm: before, step: 5}
  - {label: "Growth per build, from build 2 to 5", value: 112.3MiB, arm: before, since_step: 2, step: 5}
  - {label: RSS after build 1 with no executor, value: 816MiB, arm: control, step: 1}
  - {label: RSS after build 5 with no executor, value: 1080MiB, arm: control, step: 5}
  - {label: RSS after build 11 with no executor, value: 1088MiB, arm: control, step: 11}
