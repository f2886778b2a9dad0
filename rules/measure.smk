# One run of one arm. An after arm that stops by itself waits for the first run of its before.
# With update(), forcing this rule does not delete a finished run before another has replaced it.
rule measure:
    input:
        files=plan.case_files,
        needs=plan.environment_and_build,
        baselines=plan.baselines,
    output:
        record=update(RESULTS / "{case}/{scale}/{target}/{run}.json"),
        samples=update(RESULTS / "{case}/{scale}/{target}/{run}.csv"),
    log:
        LOGS / "{case}/{scale}/{target}/{run}.log",
    priority: plan.priority
    conda:
        "../environment.yml"
    threads: plan.threads
    resources:
        **plan.resources(),
    params:
        job=plan.job,
    shell:
        "leaklab job measure {params.job:q} --needs {input.needs:q}"
        " --output={output.record:q} --log={log:q}"
