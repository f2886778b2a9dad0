# The overview, summary.md, and a page and a badge for each case.
# `snakemake --report` embeds files one by one, so it gets pages and charts that stand alone.
rule report:
    input:
        plan.layout.tables,
        plan.cells,
        plan.traces,
    output:
        overview=plan.layout.index,
        comment=report(str(plan.layout.comment), category="Verdicts"),
        embedded=report(
            directory(plan.embedded),
            patterns=["{case}/{page}.html", "{case}/{chart}.svg"],
            category="{case}",
        ),
    log:
        LOGS / "report.log",
    localrule: True
    conda:
        "../environment.yml"
    params:
        folder=subpath(output.overview, parent=True),
        sha256=plan.report_sha256,
    shell:
        "leaklab job report --output={output.embedded:q} --log={log:q} -- {params.folder:q}"
