# Patches an arm's packages and runs its builds, into the cache.
rule build:
    input:
        files=plan.case_files,
        environment=plan.environment,
    output:
        WORK / "builds/{key}-{attempt}.status",
    log:
        LOGS / "builds/{key}-{attempt}.log",
    priority: plan.priority
    conda:
        "../environment.yml"
    resources:
        **plan.resources(),
        go_builds=plan.go_builds,
    params:
        job=plan.job,
    shell:
        "leaklab job build {params.job:q} --needs {input.environment:q}"
        " --output={output:q} --log={log:q}"
