# case -> environment -> measure -> verdict -> report. The settings are in leaklab.yaml.
# A failed build or run is a result and not a failed job, so the report always renders.

from leaklab.workflow.rules import Rules

plan = Rules(config, slurm="on_slurm" in workflow.global_resources.keys())
shell.prefix(plan.shell_prefix)
for resource, most in plan.shared.items():
    if resource not in workflow.global_resources.keys():
        workflow.register_resource(resource, most)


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
    shell:
        "leaklab job report --output={output.stamp:q} --log={log:q}"


# Makes the arm's environment and build first, if no other job has.
rule measure:
    output:
        plan.result,
    log:
        plan.measure_log,
    conda:
        "environment.yml"
    threads: lambda wildcards: plan.threads(wildcards, workflow.resource_settings.cores)
    resources:
        mem_mb=plan.memory_mb,
        runtime=plan.minutes,
        gpu=plan.gpu,
        slurm_partition=plan.partition,
        slurm_extra=plan.other_kinds,
    shell:
        "leaklab job measure --output={output:q} --log={log:q}"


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
    threads: lambda wildcards: plan.threads(wildcards, workflow.resource_settings.cores)
    resources:
        mem_mb=plan.trace_memory_mb,
        runtime=plan.minutes,
        gpu=plan.gpu,
        slurm_partition=plan.partition,
        slurm_extra=plan.other_kinds,
    shell:
        "leaklab job trace --output={output:q} --log={log:q}"


onstart:
    plan.start()


onsuccess:
    plan.say_result()
