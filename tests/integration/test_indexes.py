"""Locking, installing and bisecting agree on what the user's package indexes offer."""

import hashlib
import json
import os

import pytest
from package_index import publish, served, write_wheel
from small_cases import answer, comparisons, leaklab, write_case, write_script

LEAKS = "kept.append(bytes(5000))"
SCRIPT = "import leaky\nstep = leaky.work"


@pytest.fixture(autouse=True)
def no_settings(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    write_script(tmp_path, SCRIPT)


@pytest.fixture
def bisect(tmp_path, monkeypatch):
    monkeypatch.setenv("LEAKLAB_CACHE", str(tmp_path / "cache"))

    def bisect(*flags):
        words = ("repro.py", "--steps", 100, "--package", "leaky", "--from", "1")
        return answer("bisect", *words, *flags, cwd=tmp_path)

    return bisect


@pytest.mark.network
@pytest.mark.workflow
def test_an_index_with_another_hash_or_none_is_locked_by_sha256(tmp_path, monkeypatch):
    wheels = {
        "flat": write_wheel(tmp_path / "links", "1", name="flat"),
        "leaky": publish(tmp_path / "index", "1", digest="md5"),
        "plain": publish(tmp_path / "index", "1", name="plain"),
    }
    environments = {"own": {"python": "3.12", "pip": [*wheels]}}
    scales = {"quick": {"steps": 24, "repeats": 1}}
    case = write_case(tmp_path / "repros/case", SCRIPT, environments=environments, scales=scales)
    with served(tmp_path / "index") as url:
        monkeypatch.setenv("UV_DEFAULT_INDEX", url)
        monkeypatch.setenv("UV_FIND_LINKS", str(tmp_path / "links"))
        assert leaklab("lock", cwd=tmp_path).returncode == 0
        locked = json.loads((case / "locks/own.json").read_text())["pip"]
        assert {package["name"]: package["sha256"] for package in locked} == {
            name: [hashlib.sha256(path.read_bytes()).hexdigest()] for name, path in wheels.items()
        }
        publish(tmp_path / "extra", "0.5")  # which must not hide the locked version
        monkeypatch.setenv("UV_INDEX", str(tmp_path / "extra"))
        assert leaklab("run", cwd=tmp_path).returncode == 0
    assert comparisons(tmp_path)["case"]["verdict"] == "not-reproduced"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("config/uv/uv.toml", "[[index]]\nurl = '{}'\ndefault = true"),
        ("uv.toml", "override-dependencies = ['leaky==1']\nindex-url = '{}'"),
        ("pyproject.toml", "[[tool.uv.index]]\nname = 'ours'\nurl = '{}'"),
    ],
    ids=["the user's", "the project's", "pyproject"],
)
def test_bisect_searches_the_index_of_a_uv_toml(bisect, tmp_path, file, text):
    publish(tmp_path / "index", "1", LEAKS)
    publish(tmp_path / "index", "2")
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    with served(tmp_path / "index") as url:
        (tmp_path / "pip.conf").write_text(f"[global]\nindex-url = {url}/empty")
        (tmp_path / file).write_text(text.format(url))
        assert bisect()["found"] == "2"


@pytest.mark.slow
def test_with_an_extra_index_bisect_lists_what_uv_installs(bisect, tmp_path, monkeypatch):
    publish(tmp_path / "extra", "1", LEAKS)
    publish(tmp_path / "main", "2")
    publish(tmp_path / "extra", "3")
    publish(tmp_path / "main", "4")
    with served(tmp_path) as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/main")
        monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{url}/extra")
        found = bisect()
        assert (found["found"], found["candidates"]) == ("3", 2)
        monkeypatch.setenv("UV_INDEX_STRATEGY", "unsafe-best-match")
        found = bisect()
        assert (found["found"], found["candidates"]) == ("2", 4)


@pytest.mark.slow
def test_pips_find_links_and_no_index_hold(bisect, tmp_path):
    write_wheel(tmp_path / "wheels", "1", LEAKS)
    write_wheel(tmp_path / "wheels", "2")
    publish(tmp_path / "index", "3", LEAKS)
    with served(tmp_path / "index") as url:
        settings = f"index-url = {url}\nno_index = yes\nfind-links =\n  wheels\n  gone"
        (tmp_path / "pip.conf").write_text(f"[install]\n{settings}")
        found = bisect()
        assert (found["found"], found["candidates"]) == ("2", 2)
        assert answer("check", "repro.py", "--with=leaky==3", cwd=tmp_path)["exit"] == 4


@pytest.mark.slow
def test_pips_trusted_host_holds(bisect, tmp_path, monkeypatch):
    publish(tmp_path / "index", "1", LEAKS)
    publish(tmp_path / "index", "2")
    with served(tmp_path / "index", untrusted=True) as url:
        monkeypatch.setenv("PIP_INDEX_URL", url)
        assert "cannot be listed" in bisect()["reason"]
        monkeypatch.setenv("PIP_TRUSTED_HOST", url.removeprefix("https://"))
        assert bisect()["found"] == "2"


@pytest.mark.network
@pytest.mark.usefixtures("bisect")
def test_relative_places_are_the_callers_and_each_has_its_own_packages(tmp_path, monkeypatch):
    write_wheel(tmp_path / "old wheels", "1", LEAKS)
    write_wheel(tmp_path / "new", "1")
    (tmp_path / "index").mkdir()
    monkeypatch.setenv("UV_DEFAULT_INDEX", "./index")
    for folder, verdict in (("old wheels", "leak"), ("./new", "no-leak")):
        monkeypatch.setenv("UV_FIND_LINKS", folder)
        found = answer("check", "repro.py", "--with=leaky==1", "--steps", 100, cwd=tmp_path)
        assert found["verdict"] == verdict


@pytest.mark.slow
def test_a_requirements_file_has_its_own_index_constraints_and_hashes(
    bisect, tmp_path, monkeypatch
):
    publish(tmp_path / "ours", "1", LEAKS, needs="helper")
    publish(tmp_path / "ours", "2", needs="helper")
    for version in "12":
        publish(tmp_path / "ours", version, f"return {version}", name="helper")
    other = publish(tmp_path / "ours", "1", name="other")
    publish(tmp_path / "theirs", "9")
    write_script(tmp_path, f"import helper, other\nassert helper.work() == 1\n{SCRIPT}")
    sha256 = hashlib.sha256(other.read_bytes()).hexdigest()
    (tmp_path / "needs").mkdir()
    (tmp_path / "needs/limits.txt").write_text("helper<2")
    (tmp_path / "needs/base.txt").write_text(f"Other==1 \\\n    --hash=sha256:{sha256}  # pinned")
    with served(tmp_path) as url:
        monkeypatch.setenv("PIP_INDEX_URL", f"{url}/theirs")
        monkeypatch.setenv("OURS", f"{url}/ours")
        lines = "# ours\n--index-url=${OURS}\n\n-r base.txt\n-c limits.txt\nleaky==1\n"
        lines += "absent; os_name == 'nt'"
        (tmp_path / "needs/all.txt").write_text(lines, encoding="utf-16", newline="\r\n")
        assert bisect("-r", "needs/all.txt")["found"] == "2"
        (tmp_path / "needs/base.txt").write_text(f"other==1 --hash=sha256:{'0' * 64}")
        refused = answer("check", "repro.py", "--with", "needs/all.txt", cwd=tmp_path)
    assert (refused["exit"], "Hash mismatch" in refused["reason"]) == (4, True)
