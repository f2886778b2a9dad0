title: TVM holds two copies of a model's weights
library: TVM
kind: retention
tags: [default, numerical]
bug:
  url: https://github.com/apache/tvm/pull/12881
  summary: >-
    A loaded model is a factory that holds the weights. The executor that it creates gets a copy
    of them, and the factory keeps its own, so a server holds every weight twice.
fix:
  url: https://github.com/apache/tvm/pull/12881
  status: closed
  summary: >-
    The pull request clears the factory's weights once an executor has them. It was closed without
    a merge, and TVM 0.19 still keeps both copies.
notes:
  - >-
    Step 1 creates an executor, and memory is judged there. Step 2 asks the same factory for a
    second one. With the pull request that one gets no weights, and computes wrong outputs with no
    error.
  - >-
    The workaround is in the calling code: drop the factory once the executor exists, and load the
    model again if you need another.
  - >-
    The after arm compiles the one edited file into a library that replaces that part of TVM. The
    unedited arm does the same with no edit, to show that the method itself changes nothing.
  - >-
    The allowance is one and a half copies of the weights, so one copy fits and two do not. With
    a GPU the executor's copy lies there, and host and GPU memory count together.
  - >-
    This TVM is 0.19.0 (commit c4dc0c29ff) as built by a third party, the XTC project, and pinned
    by hash. Apache's own wheels on PyPI have no Relay. To measure your own build, add
    `--python before=/path/to/python` to the command below.
  - >-
    That wheel has no CUDA back end. On cuda, an add-on brings one: TVM's own CUDA runtime, compiled
    from the wheel's sources, and a few lines of ours that pass its code generator's output to nvcc.

question: retention
step_name: executor
phase: ready to serve
prepare: export.py

environments_file: environments.yaml

arms:
  before:
    description: TVM 0.19, keeping the factory.
    variables: {DROP_FACTORY: "no"}
  after:
    description: TVM 0.19 with pull request 12881, keeping the factory.
    patches:
      - &factory
        package: tvm
        file: src/runtime/graph_executor/graph_executor_factory.cc
        sha256: c08eeca5d69d501e2093075445625603d45b93eb159fd7a5316e9ce643ba9362
        edits:
          - find: "  SetParams(exec.get(), this->params_);\n"
            replace: "  SetParams(exec.get(), this->params_);\n  this->params_.clear();\n"
    variables: {DROP_FACTORY: "no"}
  unedited:
    description: TVM 0.19 with the unedited file compiled as for after, keeping the factory.
    patches: [{<<: *factory, edits: []}]
    targets: [llvm]
    variables: {DROP_FACTORY: "no"}
  workaround:
    description: TVM 0.19, dropping the factory and loading a new one for the second executor.
    variables: {DROP_FACTORY: "yes"}

comparisons:
  fix:
    description: Pull request 12881
    evidence: patched
    expected: breaks-behaviour
  workaround:
    description: Dropping the factory
    after: workaround
    evidence: workaround
    expected: fixed
newest:
  not_run: The newest TVM has neither Relay nor the graph executor, which the reproduction needs.

targets:
  llvm:
  cuda:
    environments: {tvm: tvm-cuda}
    without_gpu: [before, after, workaround]
    without_gpu_note: >-
      TVM generated CUDA and nvcc compiled it. No kernel ran: the executors' buffers were on the
      host, and the outputs are the weights read back from them.

scales:
  quick:
    description: One dense layer with 32 MiB of weights.
    steps: 2
    allowance: 48MiB
    variables: {MODEL: dense}
  faithful:
    description: resnet101, with 170 MiB of weights, as reported.
    steps: 2
    allowance: 256MiB
    variables: {MODEL: resnet101}

limits: {memory: 4GiB, time: 20min}

reported:
  - label: Anonymous RSS with both copies
    value: 350MiB
    arm: before
    counter: anon_resident_bytes
    step: 1
    phase: ready to serve
  - label: Anonymous RSS with one copy
    value: 180MiB
    arm: after
    counter: anon_resident_bytes
    step: 1
    phase: ready to serve
    explanation: >-
      Both of our figures include about 60 MiB for Python, NumPy and TVM's compiler, which are
      loaded before the model is. The saving, which is what upstream claimed, is the same.
