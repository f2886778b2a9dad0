title: gotch loses tensors when goroutines run at once
library: gotch
kind: native-heap
tags: [default, numerical]
bug:
  url: https://github.com/sugarme/gotch/issues/117
  summary: >-
    gotch, a Go binding for libtorch, frees a tensor only if its name is in a table, and makes
    names from a shared counter. Two goroutines can read the same count. The first of their two
    tensors to be dropped takes the name out of the table, and the second is never freed: gotch
    logs "Probably double free tensor" and skips it.
  related:
    - https://github.com/sugarme/gotch/issues/110
    - https://github.com/sugarme/gotch/pull/111
    - https://github.com/sugarme/gotch/issues/115
fix:
  url: https://github.com/sugarme/gotch/pull/113
  status: merged
  summary: >-
    The table's lock is taken before the counter goes up, so each tensor reads a count of its own.
    Release 0.9.1 has that change among several others.
notes:
  - >-
    What is left with the fix is another bug. Each tensor operation calls `malloc(0)` and never frees
    it (issue 115), which costs 32 bytes. The control, with one goroutine, loses as much.
  - >-
    How often the race strikes depends on the machine, and so does the rate before the fix. It also
    strikes unevenly, so the two arms that have it run for more rounds. Every run has two cores to
    itself. The weights are random, with a fixed seed.
  - >-
    The live heap is malloc's and Go's together. All threads share one malloc arena, and gotch is
    linked against libtorch 2.1.2.

question: growth
step_name: round
cores: 2

build: {command: [sh, build.sh]}
command: [infer]
sampling: {protocol: true}
counters:
  double_frees:
    label: Double-free warnings
    meaning: All that gotch has logged so far. Each is a tensor that it did not free.
  go_heap_bytes:
    label: Live Go heap
    meaning: The part of the live heap that Go's own profiler sees. The lost tensors are not in it.

environments:
  v0-9-0: &gotch
    conda: [go-nocgo 1.21.*, clangxx, libtorch ==2.1.2 cpu_mkl*]
    go: [github.com/sugarme/gotch@v0.9.0]
    variables:
      GOTCH_CACHE: .  # or it makes a folder in the user's home
      GOMAXPROCS: 2  # the same race on any machine
      MALLOC_ARENA_MAX: 1  # threads' own arenas map and unmap megabytes from round to round
  v0-9-1:
    <<: *gotch
    go: [github.com/sugarme/gotch@v0.9.1]
  v0-9-0-cuda: &gotch-cuda
    <<: *gotch
    cuda: "11.8"
    conda: [go-nocgo 1.21.*, clangxx, libtorch ==2.1.2 cuda118*]
  v0-9-1-cuda:
    <<: *gotch-cuda
    go: [github.com/sugarme/gotch@v0.9.1]

arms:
  before:
    description: gotch 0.9.0, ten goroutines, one shared model.
    environment: v0-9-0
    steps: &racing 48
    variables: {GOROUTINES: 10, MODELS: 1}
  after:
    description: gotch 0.9.1, ten goroutines, one shared model.
    environment: v0-9-1
    variables: {GOROUTINES: 10, MODELS: 1}
  patched:
    description: gotch 0.9.0 with pull request 113 alone, ten goroutines, one shared model.
    environment: v0-9-0
    variables: {GOROUTINES: 10, MODELS: 1}
    patches:
      - package: github.com/sugarme/gotch
        file: ts/tensor.go
        sha256: dcc09c0ec85c854fefd975eb02b0526d525449eb40884b7ea8dd49f75df47dcd
        edits:
          - find: "\tatomic.AddInt64(&TensorCount, 1)\n"
            replace: "\tlock.Lock()\n\tatomic.AddInt64(&TensorCount, 1)\n"
          - find: "\tlock.Lock()\n\tif _, ok := ExistingTensors[name]; ok {\n"
            replace: "\tif _, ok := ExistingTensors[name]; ok {\n"
  own-models-before:
    description: gotch 0.9.0, ten goroutines, a model for each.
    environment: v0-9-0
    steps: *racing
    variables: {GOROUTINES: 10, MODELS: 10}
  own-models-after:
    description: gotch 0.9.1, ten goroutines, a model for each.
    environment: v0-9-1
    steps: *racing  # with ten models, the quick scale takes about eight rounds to settle
    variables: {GOROUTINES: 10, MODELS: 10}
  control:
    description: gotch 0.9.0, with all passes in one goroutine.
    environment: v0-9-0
    repeats: 1
    variables: {GOROUTINES: 1, MODELS: 1}

comparisons:
  shared-model:
    description: 0.9.0 against 0.9.1, one shared model
    evidence: released
    expected: reduced
  one-line:
    description: Pull request 113 alone, one shared model
    after: patched
    evidence: patched
    expected: reduced
  own-models:
    description: 0.9.0 against 0.9.1, a model for each goroutine
    before: own-models-before
    after: own-models-after
    evidence: released
    expected: reduced
newest: {package: github.com/sugarme/gotch, arm: after}

targets:
  llvm:
  cuda:
    environments: {v0-9-0: v0-9-0-cuda, v0-9-1: v0-9-1-cuda}

scales:
  quick:
    description: Twenty narrow layers on a 96 by 96 image. A round is 20 passes.
    steps: 16
    repeats: 2
    # With a smaller image, a rare race loses little more than the other bug does.
    variables: {MODEL: narrow, IMAGE_SIDE: 96, PASSES_PER_STEP: 20}
  faithful:
    description: resnet18 on a 224 by 224 image, as reported. A round is 50 passes.
    steps: 32
    repeats: 2
    variables: {MODEL: resnet18, IMAGE_SIDE: 224, PASSES_PER_STEP: 50}

limits: {memory: 4GiB, time: 20min}
