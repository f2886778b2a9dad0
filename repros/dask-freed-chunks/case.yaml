title: Dask's memory stays high after a computation
library: Dask
kind: not-a-leak
tags: [numerical, short]
bug:
  url: https://github.com/dask/dask/issues/3530
  summary: >-
    After the threaded scheduler has finished with an array, the process keeps much of its peak RSS.
    Every chunk has been freed, but glibc's malloc does not hand the pages back to the kernel.
fix:
  summary: Calling malloc_trim hands most of them back.
notes:
  - The report is of 2018. This case runs a Dask of 2024, since the cause is in malloc.
  - >-
    How much stays in RAM depends on the order in which the threads free their chunks, and varies
    from run to run.

question: retention
phase: idle
step_name: computation

environments:
  v2024-8-0:
    python: "3.12"
    pip: ["dask[array]==2024.8.0", numpy==1.26.4]
  newest: {python: "3.14", pip: ["dask[array]"]}
arms:
  before: {description: As it is., variables: {TRIM: "no"}}
  after: {description: With malloc_trim., variables: {TRIM: "yes"}}
  newest: {environment: newest, variables: {TRIM: "no"}}
comparisons:
  workaround: {evidence: workaround, expected: not-reproduced}
newest: {package: dask}
scales:
  quick: {description: An array of 191 MiB., steps: 4, allowance: 16MiB, repeats: 2}
