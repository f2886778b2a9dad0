# Installs a lock into the cache. The output is empty, or else says why that failed.
# `conda:` cannot do this: it solves again, has no hashes for pip, and fails the whole workflow.
rule environment:
    input:
        plan.lock,
    output:
        WORK / "environments/{key}-{attempt}.status",
    log:
        LOGS / "environments/{key}-{attempt}.log",
    priority: plan.priority
    conda:
        "../environment.yml"
    resources:
        **plan.resources(gpu=False),
        installers=1,
    params:
        job=plan.job,
    shell:
        "leaklab job environment {params.job:q} --output={output:q} --log={log:q}"
