# Snakemake reads this by itself. With it, a killed call resumes with no unlocking and no cleaning.

# leaklab holds a lock that the kernel drops with its holder.
nolock: true
# A result is written whole or not at all, so one that exists is finished, whatever befell its job.
ignore-incomplete: true
keep-incomplete: true
# A result's name holds all that decides it.
rerun-triggers: [mtime]
drop-metadata: true
