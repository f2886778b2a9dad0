# With --explain: where an arm's growth is allocated. It runs nothing for an arm with no leak.
rule trace:
    input:
        run=plan.judged_run,
        verdicts=plan.its_verdicts,
    output:
        RESULTS / "{case}/{scale}/{target}/{run}.trace.json",
    log:
        LOGS / "{case}/{scale}/{target}/{run}.trace.log",
    priority: -(10**9)  # after all runs
    conda:
        "../environment.yml"
    threads: plan.threads
    resources:
        **plan.resources(traced=True),
    params:
        job=plan.job,
    shell:
        "leaklab job trace {params.job:q} --verdicts={input.verdicts:q}"
        " --output={output:q} --log={log:q}"
