"""The workflow as a module of someone else's Snakefile, as the manual shows it."""

import os
import re

import pytest
from small_cases import ROOT, call, write_case

pytestmark = pytest.mark.workflow


def test_the_documented_snakefile_measures_a_case_and_reads_its_table(tmp_path):
    page = (ROOT / "docs/guides/module.md").read_text()
    snakefile = re.search(r"(?s)```python\n(.*?)```", page)[1]
    (tmp_path / "Snakefile").write_text(snakefile.replace("ujson-big-integers", "small"))
    write_case(tmp_path / "repros/small", scales={"quick": {"steps": 24, "repeats": 1}})
    flags = ("--cores=2", f"--workflow-profile={ROOT / 'profiles/default'}")
    done = call("snakemake", *flags, cwd=tmp_path, env=os.environ | {"LEAKLAB": str(ROOT)})
    assert done.returncode == 0
    assert (tmp_path / "verdicts.txt").read_text() == "case,verdict\nsmall,fixed\n"
    assert (tmp_path / "leaks/index.html").exists()
