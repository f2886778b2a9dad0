# The verdicts of one case on one target. It also records the runs that cannot be made here.
rule judge:
    input:
        plan.runs_of_cell,
        plan.rendered_by_hand,
    output:
        verdicts=WORK / "verdicts/{case}/{scale}/{target}.json",
        cell=update(RESULTS / "{case}/{scale}/{target}/cell.json"),
    log:
        LOGS / "judge/{case}/{scale}/{target}.log",
    localrule: True
    threads: 0  # it takes a moment, and choosing hundreds of jobs one by one takes longer
    params:
        sha256=plan.judge_sha256,
    run:
        plan.judge(wildcards, output.verdicts)
