# One run of one arm. An after arm that stops by itself waits for the first run of its before.
rule measure:
    input:
        files=plan.case_files,
        needs=plan.environment_and_build,
        baselines=plan.baselines,
    output:
        record=RESULTS / "{case}/{scale}/{target}/{run}.json",
        samples=RESULTS / "{case}/{scale}/{target}/{run}.csv",
    log:
        LOGS / "{case}/{scale}/{target}/{run}.log",
    conda:
        "../environment.yml"
    threads: plan.threads
    resources:
        **plan.resources(),
    params:
        run=plan.arguments,
    shell:
        "leaklab job measure {params.run:q} --needs {input.needs:q}"
        " --output={output.record:q} --log={log:q}"
