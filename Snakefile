# environment -> build -> measure -> judge -> trace -> aggregate -> report -> check.
# The settings are in leaklab.yaml, and docs/concepts/architecture.md draws the rules.
# A failed build or run is a result and not a failed job, so the report always renders.

from leaklab.commands.output.ending import exit_when_interrupted, show_outcome_at_exit

exit_when_interrupted(workflow)  # before the import that takes time

from leaklab.workflow.rules import Rules

plan = Rules(workflow, config)
show_outcome_at_exit(workflow, plan)
shell.prefix(plan.shell_prefix)

RESULTS = plan.layout.results
WORK = plan.work
LOGS = plan.work / "logs"


wildcard_constraints:
    case="[^/]+",
    run=r"[^/]+-\d+",


rule all:
    input:
        plan.pending,
        plan.cells,
        plan.verdicts,
        plan.traces,
        plan.layout.tables,
        plan.layout.index,
        plan.layout.comment,
        plan.no_failures,
    localrule: True


include: "rules/environment.smk"
include: "rules/build.smk"
include: "rules/measure.smk"
include: "rules/judge.smk"
include: "rules/trace.smk"
include: "rules/aggregate.smk"
include: "rules/report.smk"
include: "rules/check.smk"


onstart:
    plan.lock_output()
    plan.compile_bytecode()
    plan.show_progress()
