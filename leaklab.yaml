# What `snakemake`, `make report` and `leaklab run` measure in this folder.
# Flags, and Snakemake's --config, go over these.

cases: [] # names, tags, folders or all; none means the five that are tagged default
targets: [] # llvm, cuda; none means all that a case has
arms: [] # with this or the next, only those arms are run; none means all
comparisons: []
scale: quick # or faithful: the upstream report's model and count
repeats: # runs of each arm; none means the case's own number
output: reports/latest
extras: [] # what a case of yours leaves off by default; see docs/guides/running.md
partitions: [] # with --slurm; none means the cluster's default one
explain: false # trace the compared arms that leak, for their pages
