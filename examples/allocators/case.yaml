title: Which allocator suits a PyTorch server with many threads?
library: PyTorch
bug:
  summary: >-
    glibc gives each thread an arena of its own, and each arena keeps what its largest request
    needed. A server with many threads then holds far more memory than it uses.
fix:
  summary: Limit glibc's arenas, or preload another allocator.

question: peak
cores: 2  # so that no other run of the workflow disturbs the times

environments:
  torch:
    python: "3.13"
    conda: [pytorch >=2.14 cpu*, numpy, jemalloc]

arms:
  glibc: {description: glibc's malloc as it is.}
  one-arena: {description: glibc with one arena., variables: {MALLOC_ARENA_MAX: 1}}
  jemalloc: {description: jemalloc., variables: {LD_PRELOAD: libjemalloc.so}}
  mimalloc:
    description: The machine's mimalloc, as from Debian's libmimalloc2.0.
    variables: {LD_PRELOAD: libmimalloc.so.2}  # conda-forge's does not replace malloc

comparisons:
  one-arena: {before: glibc, after: one-arena, evidence: workaround}
ranking:
  arms: [glibc, one-arena, jemalloc, mimalloc]
  by: peak

scales:
  quick: {description: A step is 16 requests., steps: 24, repeats: 5}
