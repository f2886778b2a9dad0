# The tidy tables of all cases.
rule aggregate:
    input:
        plan.cells,
        plan.verdicts,
        plan.traces,
    output:
        samples=plan.layout.samples,
        verdicts=report(str(plan.layout.verdicts), category="Verdicts"),
        details=plan.layout.details,
        exports=[plan.layout.junit, plan.layout.benchmark, plan.layout.bencher],
        summary=report(str(plan.layout.summary), category="Verdicts"),
    log:
        LOGS / "aggregate.log",
    localrule: True
    params:
        sha256=plan.aggregate_sha256,
    run:
        plan.aggregate()
