# The overview, and a page and a badge for each case.
rule report:
    input:
        plan.layout.tables,
        plan.cells,
        plan.traces,
    output:
        plan.layout.index,
    log:
        LOGS / "report.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        folder=subpath(output[0], parent=True),
        sha256=plan.report_sha256,
    shell:
        "leaklab job report --log={log:q} -- {params.folder:q}"
