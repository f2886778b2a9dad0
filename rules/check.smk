# A failed run is a result to the other rules. This one makes it a failure, after the report.
rule check:
    input:
        plan.layout.summary,
        plan.layout.index,
    output:
        touch(WORK / "no-failures"),
    log:
        LOGS / "check.log",
    localrule: True
    params:
        comparisons=sorted(plan.asked_for),
    run:
        plan.check()
