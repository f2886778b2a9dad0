# Snakemake reads this by itself. With it, a killed call resumes with no unlocking and no cleaning.

# Snakemake's lock outlives a killed call. leaklab holds one that the kernel drops with its holder.
nolock: true
# A result is written whole or not at all, so one that exists is finished, whatever befell its job.
ignore-incomplete: true
keep-incomplete: true
# The other triggers would measure a stored run again for an edited rule or a moved case.
rerun-triggers: [mtime, params]
# For the `run:` of judge and aggregate, which would each start a new Snakemake.
force-use-threads: true
# The default starts a solver for each choice of jobs.
scheduler: greedy
# A checksum of each input would only spare a rerun after a file is touched.
max-checksum-file-size: 0
# With a limit on the rate of jobs, a timer keeps Snakemake alive for a second after its last one.
max-jobs-per-timespan: null
