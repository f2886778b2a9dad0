"""Runs on a GPU, with a stand-in for its driver. tests/gpu-checks is for real hardware."""

import csv
import os
import shutil
import subprocess
import sys
import uuid
from itertools import pairwise

import pytest
from small_cases import ROOT, answer, comparisons, failures, leaklab, write_case, write_script

MIB = 2**20
ON_THE_GPU = """
    import os, pathlib, sys, types

    folder, leak = pathlib.Path(os.environ["GPU_FOLDER"]), int(os.environ["LEAK"])
    device = (folder / "nvidia0").open("a")
    held = 0

    def hold(size):
        (folder / "next").write_text(str((500 << 20) + size))
        (folder / "next").rename(folder / str(os.getpid()))

    def step():
        global held
        held += leak
        hold(held)
"""
ALLOCATOR = """
    def stats(device):
        return {"allocated_bytes.all.current": 512, "reserved_bytes.all.current": held}

    sys.modules["torch.cuda"] = types.SimpleNamespace(
        is_initialized=lambda: True, device_count=lambda: 1, memory_stats=stats
    )
"""


@pytest.fixture
def gpu(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("gpu")  # outside the working folder, which each run has apart
    (folder / str(os.getpid())).write_text(str(999 * MIB))  # somebody else's work
    monkeypatch.setenv("GPU_FOLDER", str(folder))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/absent_gpu"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder


def write_gpu_case(folder, source=ON_THE_GPU, **keys):
    scales = {"quick": {"steps": 24, "repeats": 1}}
    return write_case(folder, source, 4 * MIB, **{"targets": {"cuda": {}}, "scales": scales} | keys)


@pytest.mark.workflow
def test_a_gpu_leak_a_cache_an_idle_gpu_and_a_full_one_are_told_apart(gpu, tmp_path):
    write_gpu_case(tmp_path / "repros/leak")
    write_gpu_case(tmp_path / "repros/cache", ON_THE_GPU + ALLOCATOR)
    write_gpu_case(tmp_path / "repros/idle", "def step(): pass")
    full = "        if held > 80 << 20: raise RuntimeError('CUDA out of memory.')\n"
    write_gpu_case(tmp_path / "repros/full", ON_THE_GPU + full)
    leaklab("run", cwd=tmp_path)
    found = comparisons(tmp_path, target="cuda")
    assert {name: entry["verdict"] for name, entry in found.items()} == {
        "leak": "fixed",
        "cache": "not-reproduced",
        "idle": "inconclusive",
        "full": "fixed",
    }
    assert found["leak"]["before"]["rate"]["per_step"] == pytest.approx(4 * MIB)
    assert "of GPU memory" in found["leak"]["reason"]
    assert not found["leak"]["compiled_only"]
    assert [(f["case"], f["status"]) for f in failures(tmp_path)] == [("full", "gpu-out-of-memory")]
    rows = csv.DictReader((tmp_path / "reports/latest/samples.csv").open())
    assert max(int(row["gpu_bytes"] or 0) for row in rows) == (500 + 24 * 4) * MIB


@pytest.mark.workflow
@pytest.mark.weekly
def test_two_projects_take_turns_on_one_gpu(gpu, tmp_path):
    source = f"""
        import os, time

        began = time.monotonic()
        assert os.environ["CUDA_VISIBLE_DEVICES"].startswith("GPU-")
        time.sleep(1)
        with open({str(tmp_path / "turns")!r}, "a") as turns:
            print(began, time.monotonic(), file=turns)

        def step(): pass
    """
    for name in "ab":
        write_gpu_case(tmp_path / name / "repros/case", source)
    command = [sys.executable, "-m", "leaklab", "run", "--cores", "2"]
    projects = [subprocess.Popen(command, cwd=tmp_path / name) for name in "ab"]
    assert [project.wait(300) for project in projects] == [0, 0]
    lines = (tmp_path / "turns").read_text().splitlines()
    turns = sorted(tuple(map(float, line.split())) for line in lines)
    assert len(turns) == 4
    assert all(earlier[1] < later[0] for earlier, later in pairwise(turns))


@pytest.mark.workflow
@pytest.mark.parametrize(("stranger", "verdict"), [(False, "fixed"), (True, "inconclusive")])
def test_a_container_that_is_shown_its_hosts_ids_never_counts_a_stranger(
    gpu, tmp_path, monkeypatch, unshare, stranger, verdict
):
    monkeypatch.setenv("GPU_ID_SHIFT", "70000")
    arrives = f"    (folder / '1').write_text('{MIB}')\n    import atexit\n"
    leaves = "    atexit.register((folder / '1').unlink)\n"
    write_gpu_case(tmp_path / "repros/case", ON_THE_GPU + (arrives + leaves) * stranger)
    command = [*unshare("--pid", "--fork", "--mount-proc"), sys.executable, "-m", "leaklab", "run"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    assert comparisons(tmp_path, target="cuda")["case"]["verdict"] == verdict


@pytest.mark.workflow
@pytest.mark.skipif(bool(shutil.which("nvidia-smi")), reason="needs a machine with no GPU")
@pytest.mark.weekly
def test_an_executed_cell_takes_the_place_of_one_that_only_compiled(tmp_path, request):
    source = "import os\nif os.environ['LEAKLAB_GPU'] == 'no':\n    def step(): pass\nelse:"
    targets = {"cuda": {"without_gpu": ["before", "after"]}}
    write_gpu_case(tmp_path / "repros/case", source + ON_THE_GPU, targets=targets)
    assert leaklab("run", "--output", "here", cwd=tmp_path).returncode == 0
    compiled = comparisons(tmp_path, "here", "cuda")["case"]
    assert compiled["compiled_only"]
    assert compiled["reason"].startswith("Compiled, not executed")

    request.getfixturevalue("gpu")
    assert leaklab("run", "--output", "there", cwd=tmp_path).returncode == 0
    for order in (("here", "there"), ("there", "here")):
        assert leaklab("report", *order, cwd=tmp_path).returncode == 0
        merged = comparisons(tmp_path, target="cuda")["case"]
        assert (merged["verdict"], merged["compiled_only"]) == ("fixed", False)
    assert "Stand-in GPU" in (tmp_path / "reports/latest/index.html").read_text()


FIRST, SECOND = (f"GPU-{uuid.UUID(letter * 32)}" for letter in "ab")
ON_THE_GIVEN_ONE = ON_THE_GPU.replace(
    'pathlib.Path(os.environ["GPU_FOLDER"])',
    'next(pathlib.Path(os.environ["GPU_FOLDER"]).rglob(os.environ["CUDA_VISIBLE_DEVICES"]))',
)


def rate_of_a_run(tmp_path, source=ON_THE_GIVEN_ONE):
    write_gpu_case(tmp_path / "repros/case", source)
    leaklab("run", cwd=tmp_path)
    entry = comparisons(tmp_path, target="cuda")["case"]
    assert entry["verdict"] == "fixed"
    return entry["before"]["rate"]["per_step"]


@pytest.mark.workflow
def test_a_run_gets_the_gpu_of_cudas_number_by_uuid_and_only_that_is_watched(
    gpu, tmp_path, monkeypatch
):
    for name in (FIRST, SECOND):
        (gpu / name).mkdir()
    library = ["cc", "-shared", "-fPIC", "-o", gpu / "libcuda.so.1"]
    subprocess.run([*library, ROOT / "tests/absent_gpu/libcuda.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(gpu))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    source = f"""{ON_THE_GIVEN_ONE}
        assert folder.name == {SECOND!r}
        (folder.parent / {FIRST!r} / str(os.getpid())).write_text(str(7 * held))
    """
    assert rate_of_a_run(tmp_path, source) == pytest.approx(4 * MIB)


@pytest.mark.workflow
def test_a_mig_instance_is_watched(gpu, tmp_path):
    (gpu / FIRST / f"MIG-{uuid.uuid4()}").mkdir(parents=True)
    assert rate_of_a_run(tmp_path) == pytest.approx(4 * MIB)


def on_the_gpu(tmp_path, source, *flags, command="check"):
    words = (write_script(tmp_path, source), "--steps=24", f"--env=LEAK={4 * MIB}", *flags)
    return answer(command, *words, cwd=tmp_path)


def test_an_error_on_one_gpu_leaves_the_others_watched(gpu, tmp_path):
    for name in (FIRST, SECOND):
        (gpu / name).mkdir()
    (gpu / FIRST / "broken").touch()
    found = on_the_gpu(tmp_path, ON_THE_GIVEN_ONE, f"--env=CUDA_VISIBLE_DEVICES={SECOND}")
    assert (found["verdict"], found["resource"]) == ("leak", "gpu_other")


@pytest.mark.parametrize("device", ["nvidia0", "dxg"])
def test_a_process_that_is_not_listed_is_not_taken_for_fixed(gpu, tmp_path, device):
    source = ON_THE_GPU.replace("nvidia0", device).replace(
        "hold(held)\n", "os.environ['LEAKLAB_ARM'] == 'before' and hold(held)\n"
    )
    found = on_the_gpu(tmp_path, source, "--after=A=1", command="verify")
    assert (found["before"]["verdict"], found["verdict"]) == ("leak", "inconclusive")
    assert found["reason"] == "After has GPU memory that cannot be read here."
    assert "--env CUDA_VISIBLE_DEVICES=\n" in found["stderr"]
    assert on_the_gpu(tmp_path, source, "--env=CUDA_VISIBLE_DEVICES=")["verdict"] == "no-leak"


def test_pytorch_with_a_gpu_open_and_not_listed_is_not_taken_to_hold_nothing(gpu, tmp_path):
    (gpu / "libtorch.so").write_text("mapped, as the real one is")
    source = f"""
        import mmap
        device, library = open("{gpu}/nvidia0", "a"), open("{gpu}/libtorch.so")
        mapped = mmap.mmap(library.fileno(), 0, access=mmap.ACCESS_READ)
        def step(): pass
    """
    found = on_the_gpu(tmp_path, source)
    assert (found["verdict"], found["exit"]) == ("inconclusive", 3)


POOLS = {
    "jax": """
    device_0 = types.SimpleNamespace(
        memory_stats=lambda: {"bytes_in_use": held, "pool_bytes": 400 << 20}
    )
    sys.modules["jax"] = types.SimpleNamespace(local_devices=lambda backend: [device_0])
    sys.modules["jax._src.xla_bridge"] = types.SimpleNamespace(backends_are_initialized=lambda: 1)
    """,
    "cupy": """
    import ctypes
    ctypes.CDLL(str(folder / "libcuda.so.1"))
    pool = types.SimpleNamespace(used_bytes=lambda: held, total_bytes=lambda: 400 << 20)
    sys.modules["cupy"] = types.SimpleNamespace(get_default_memory_pool=lambda: pool)
    """,
}


@pytest.mark.parametrize("library", POOLS)
def test_a_leak_that_fits_in_a_librarys_pool_is_seen(gpu, tmp_path, library):
    driver = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", gpu / "libcuda.so.1"]
    subprocess.run([*driver, ROOT / "tests/absent_gpu/libcuda.c"], check=True)
    found = on_the_gpu(tmp_path, ON_THE_GPU.replace("hold(held)\n", "hold(0)\n") + POOLS[library])
    assert (found["verdict"], found["resource"]) == ("leak", "gpu_allocated")
    assert found["rate"]["per_step"] == pytest.approx(4 * MIB)


def test_what_only_the_allocator_tells_gives_no_negative_bytes(gpu, tmp_path):
    source = (ON_THE_GPU + ALLOCATOR).replace("hold(held)\n", "pass\n")
    found = on_the_gpu(tmp_path, source, "--csv=a.csv")
    assert (found["verdict"], found["unseen"]) == ("no-leak", ["gpu_other_bytes"])
    assert "not seen: other GPU memory" in found["reason"]
    rows = [row for row in csv.DictReader((tmp_path / "a.csv").open()) if row["kind"] == "step"]
    assert {(row["gpu_bytes"], row["gpu_other_bytes"]) for row in rows} == {("", "")}


@pytest.mark.parametrize(
    ("message", "is_full"),
    [
        ("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`", True),
        ("RESOURCE_EXHAUSTED: Out of memory while trying to allocate 8589934592 bytes.", True),
        ("OOM when allocating tensor with shape[8] on /device:GPU:0 by allocator GPU_0_bfc", True),
        ("OOM when allocating tensor with shape[8] on /device:CPU:0 by allocator cpu", False),
        ("RESOURCE_EXHAUSTED: Quota exceeded", False),
    ],
)
def test_each_frameworks_words_for_a_full_gpu_are_known(gpu, tmp_path, message, is_full):
    found = on_the_gpu(tmp_path, f"def step(): raise RuntimeError({message!r})")
    assert ("ran out of GPU memory" in found["reason"]) == is_full
