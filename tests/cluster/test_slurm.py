"""The workflow through a real SLURM. `make test-cluster` runs these."""

import json
import re
import signal
import subprocess
import sys
import time

import pytest
from one_node import one_node
from small_cases import (
    NATIVE_LEAK,
    NEEDS_A_GPU,
    ROOT,
    call,
    comparisons,
    leaklab,
    stored_runs,
    write_case,
)

ONCE = {"quick": {"steps": 24, "repeats": 1}}
# It never answers. It is there to be of another kind.
OTHER_KIND = "NodeName=small NodeAddr=127.0.0.2 Port=1 CPUs=1 RealMemory=100 State=DOWN"


def jobs(variables):
    command = ["scontrol", "--oneliner", "show", "job"]
    lines = subprocess.check_output(command, env=variables, text=True).splitlines()
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in lines if "JobId" in line]


def test_each_job_asks_for_its_memory_time_and_kind_of_node(tmp_path):
    write_case(tmp_path / "repros/small", scales=ONCE)
    write_case(tmp_path / "repros/large", scales=ONCE, limits={"memory": "2GiB", "time": "600s"})
    with one_node(more_nodes=OTHER_KIND) as variables:
        assert leaklab("run", "--slurm", cwd=tmp_path, env=variables).returncode == 0
        asked = [(j["MinMemoryNode"], j["TimeLimit"], j["ExcNodeList"]) for j in jobs(variables)]
    assert sorted(asked) == [("1424M", "00:22:00", "small")] * 2 + [("3G", "00:40:00", "small")] * 2
    assert [entry["verdict"] for entry in comparisons(tmp_path).values()] == ["fixed"] * 2


def test_snakemake_takes_the_profile_and_only_cuda_asks_for_a_gpu(tmp_path):
    write_case(tmp_path / "repros/case", scales=ONCE, targets={"llvm": {}, "cuda": {}})
    flags = ("-s", ROOT / "Snakefile", "--profile", ROOT / "profiles/slurm")
    with one_node(gpus=1) as variables:
        assert call("snakemake", *flags, cwd=tmp_path, env=variables).returncode == 0
        with_gpu = [job["Comment"] for job in jobs(variables) if "gpu" in job.get("TresPerJob", "")]
    assert ["_cuda_" in comment for comment in with_gpu] == [True, True]
    assert comparisons(tmp_path)["case"]["verdict"] == "fixed"
    # The node has no GPU behind the name, so its jobs must not pass for cuda runs.
    on_cuda = comparisons(tmp_path, target="cuda")["case"]
    assert (on_cuda["verdict"], on_cuda["reason"]) == ("not-run", NEEDS_A_GPU)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_call_cancels_its_jobs_and_resumes(tmp_path, number):
    waits = f"""
    import time
    while os.environ["LEAKLAB_ARM"] == "after" and not os.path.exists({str(tmp_path / "go")!r}):
        open({str(tmp_path / "waiting")!r}, "w").close()
        time.sleep(0.1)
    """
    write_case(
        tmp_path / "repros/case",
        NATIVE_LEAK + waits,
        scales=ONCE,
        environments={"small": {"python": "3.12"}},
    )
    leaklab("lock", cwd=tmp_path)
    with one_node() as variables:
        command = [sys.executable, "-m", "leaklab", "run", "--slurm"]
        with subprocess.Popen(command, cwd=tmp_path, env=variables) as run:
            while run.poll() is None and not (
                (tmp_path / "waiting").exists() and [*tmp_path.glob("reports/**/before.*.json")]
            ):
                time.sleep(0.1)
            run.send_signal(number)
        end_s = time.monotonic() + 45
        while any(job["JobState"] == "RUNNING" for job in jobs(variables)):
            assert time.monotonic() < end_s
            time.sleep(0.5)
        finished = {run for run in stored_runs(tmp_path) if run[1].startswith("before")}
        (tmp_path / "go").touch()
        done = leaklab("run", "--slurm", cwd=tmp_path, env=variables)
    assert done.stdout.startswith("1 of 2 runs to measure")
    assert finished < stored_runs(tmp_path)
    assert comparisons(tmp_path)["case"]["verdict"] == "fixed"


def test_an_arm_that_leaks_is_traced_in_a_job_of_its_own(tmp_path):
    write_case(tmp_path / "repros/case", scales=ONCE)
    with one_node() as variables:
        assert leaklab("run", "--slurm", "--explain", cwd=tmp_path, env=variables).returncode == 0
        assert sorted(job["MinMemoryNode"] for job in jobs(variables))[2:] == ["3472M"] * 2
    assert comparisons(tmp_path)["case"]["before"]["share_explained"] == pytest.approx(1, abs=0.05)


def test_an_unknown_partition_is_refused(tmp_path):
    write_case(tmp_path / "repros/case")
    (tmp_path / "leaklab.yaml").write_text("partitions: [mian]\n")
    with one_node() as variables:
        done = leaklab("run", "--slurm", cwd=tmp_path, env=variables)
    assert (done.returncode, done.stderr) == (
        2,
        "The setting partitions: name one or more of main.\n",
    )


def test_the_founding_cases_get_the_verdicts_of_a_local_run(tmp_path):
    def verdicts(output, *flags, **options):
        assert (
            leaklab(
                "run", "--output", output, *flags, cwd=tmp_path, timeout=3600, **options
            ).returncode
            == 0
        )
        entries = json.loads((tmp_path / output / "summary.json").read_text())["comparisons"]
        return {(e["case"], e["target"], e["name"]): e["verdict"] for e in entries}

    with one_node() as variables:
        on_slurm = verdicts("slurm", "--slurm", env=variables)
    assert on_slurm == verdicts("local")
    assert len({case for (case, *_), verdict in on_slurm.items() if verdict != "not-run"}) == 5
