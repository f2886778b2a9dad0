# snakemake --profile profiles/slurm, or leaklab run --slurm. See docs/guides/cluster.md.
# The rules ask for each job's memory, time, cores, GPU and kind of node.

executor: slurm
jobs: 50
# Tells the Snakefile to plan for the cluster's nodes, and not for this machine.
resources:
  on_slurm: 1
# Every cluster has squeue; sacct needs accounting.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
# SLURM takes your default account, or SBATCH_ACCOUNT.
slurm-no-account: true
# For a result to show on a network file system.
latency-wait: 60
# One node's failure does not hold up the other runs.
keep-going: true
