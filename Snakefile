# case -> environment -> measure -> verdict -> report. The settings are in leaklab.yaml.
# A failed build or run is a result and not a failed job, so the report always renders.

from leaklab.workflow.builds import forget_failures
from leaklab.workflow.rules import Rules

plan = Rules(config)
shell.prefix(plan.shell_prefix)
if workflow.global_resources.get("mem_mb") is None:
    workflow.register_resource("mem_mb", plan.machine_mb)
if plan.machine_gpus and workflow.global_resources.get("gpu") is None:
    workflow.register_resource("gpu", plan.machine_gpus)


wildcard_constraints:
    case="[^/]+",
    run=r"[^/]+-\d+",


rule report:
    input:
        plan.results,
        plan.traces,
    output:
        index=plan.index,
        summary=plan.summary,
        stamp=plan.stamp,
    log:
        plan.report_log,
    localrule: True
    conda:
        "environment.yml"
    params:
        job=plan.report_job,
    shell:
        "leaklab job report {params.job:q} --output={output.stamp:q} 2>&1 | tee {log:q}"


# Makes the arm's environment and build first, if no other job has.
rule measure:
    output:
        plan.result,
    log:
        plan.measure_log,
    conda:
        "environment.yml"
    threads: lambda wildcards: plan.threads(wildcards, workflow.cores)
    resources:
        mem_mb=plan.memory_mb,
        gpu=plan.gpu,
        # As a parameter, turning an extra on or off would make each run again.
        extras=plan.extras,
    params:
        job=plan.measure_job,
    shell:
        "leaklab job measure {params.job:q} --extras={resources.extras:q} --output={output:q}"
        " 2>&1 | tee {log:q}"


# Does nothing for an arm whose runs show no leak.
rule trace:
    input:
        # A changed run has a new name, and the times in a copied or cloned report mean nothing.
        ancient(plan.runs_of_arm),
    output:
        plan.trace,
    log:
        plan.trace_log,
    conda:
        "environment.yml"
    threads: lambda wildcards: plan.threads(wildcards, workflow.cores)
    resources:
        mem_mb=plan.trace_memory_mb,
        gpu=plan.gpu,
        extras=plan.extras,
    params:
        job=plan.measure_job,
    shell:
        "leaklab job trace {params.job:q} --extras={resources.extras:q} --output={output:q}"
        " --runs {input:q} 2>&1 | tee {log:q}"


onstart:
    forget_failures()


onsuccess:
    plan.say_result()
