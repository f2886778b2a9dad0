"""No secret reaches anything that leaklab prints, writes or caches."""

import base64
import os
import sys
import uuid
from http.server import SimpleHTTPRequestHandler

import pytest
from package_index import publish, served
from small_cases import comparisons, leaklab, write_case, write_script

TELLS_ALL = """
    import os, sys
    kept = []
    def step():
        kept.append(bytes(4000))
        if len(kept) == 30:
            told = [*sys.argv[2::2], *(os.environ.get(name) for name in sys.argv[-1].split(","))]
            print(*told)
            raise RuntimeError(told)
"""


@pytest.fixture
def secret():
    return f"Zq7{uuid.uuid4().hex}"


def files_with(secret, *folders):
    paths = (path for folder in folders for path in folder.rglob("*") if path.is_file())
    return [path for path in paths if secret[:12].encode() in path.read_bytes()]


def test_no_output_of_verify_has_a_secret_from_its_flags_or_environment(tmp_path, secret):
    flags = ("--env", f"API_TOKEN=a{secret}", "--before", f"DB_PWD=b{secret}", "--steps=40")
    flags += ("--after", f"DATABASE=postgresql://ann:c{secret}@db/x")
    flags += ("--json", "--html=out/r.html", "--markdown=out/c.md", "--csv=out/s.csv")
    words = ("--password", f"d{secret}", "--names", "API_TOKEN,DB_PWD,DATABASE,OPENAI_APIKEY")
    variables = os.environ | {"OPENAI_APIKEY": f"e{secret}"}
    script = write_script(tmp_path, TELLS_ALL)
    done = leaklab("verify", script, *flags, "--", *words, cwd=tmp_path, env=variables)
    assert "raised RuntimeError: ['<secret>', " in done.stdout
    assert secret[:12] not in done.stdout + done.stderr
    assert (len([*(tmp_path / "out").iterdir()]), files_with(secret, tmp_path)) == (3, [])


@pytest.mark.workflow
def test_no_file_of_a_report_has_a_secret_of_its_cases(tmp_path, secret):
    scales = {"quick": {"steps": 40, "repeats": 1, "variables": {"DB_PWD": f"a{secret}"}}}
    words = ["--password", f"b{secret}", "--names", "DB_PWD"]
    write_case(tmp_path / "repros/told", TELLS_ALL, scales=scales, arguments=words)
    client = {"client": f"curl -H 'Authorization: Bearer c{secret}' --version >&2; exit 127"}
    write_case(tmp_path / "repros/served", f"TOKEN = 'd{secret}'", scales=scales, sampling=client)
    done = leaklab("run", cwd=tmp_path)
    assert "<secret>" in comparisons(tmp_path)["told"]["reason"]
    assert secret[:12] not in done.stdout + done.stderr
    assert files_with(secret, tmp_path / "reports", tmp_path / ".snakemake") == []


@pytest.mark.slow
def test_a_password_in_a_packages_url_reaches_no_message_and_no_cache(
    tmp_path, secret, monkeypatch
):
    expected = base64.b64encode(f"ann:{secret}".encode()).decode()

    def send_head(handler, send=SimpleHTTPRequestHandler.send_head):
        if handler.headers["Authorization"] == f"Basic {expected}":
            return send(handler)
        return handler.send_error(401)

    monkeypatch.setattr(SimpleHTTPRequestHandler, "send_head", send_head)
    wheel = publish(tmp_path / "index", "1.0")
    publish(tmp_path / "index", "1.1")
    script = write_script(tmp_path, "import leaky\nstep = leaky.work")
    variables = os.environ | {"LEAKLAB_CACHE": str(tmp_path / "cache")}
    with served(tmp_path / "index") as url:
        url = url.replace("//", f"//ann:{secret}@")
        bisect = ("bisect", "--package=leaky", "--from=1.0", f"--with=--index-url {url}")
        for words, code in {
            ("check", f"--with={url}/leaky/{wheel.name}"): 0,
            ("check", f"--with=git+{url}/missing.git@main"): 4,
            bisect: 1,
        }.items():
            done = leaklab(*words, script, "--steps=24", "--json", cwd=tmp_path, env=variables)
            assert (done.returncode, secret[:12] in done.stdout + done.stderr) == (code, False)
    assert files_with(secret, tmp_path) == []


@pytest.mark.network
@pytest.mark.workflow
def test_a_new_case_refers_to_the_environment_for_its_secrets(tmp_path, secret):
    (tmp_path / "credentials.json").write_text(f'{{"id": "a{secret}"}}')
    (tmp_path / "settings.ini").write_text(f"password=b{secret}")
    source = """
        import os, sys
        given = [open("credentials.json").read(), open("settings.ini").read(), sys.argv[2]]
        assert all("Zq7" in text for text in (*given, os.environ["API_TOKEN"]))
        def step(): pass
    """
    words = ("--env", f"API_TOKEN=c{secret}", "--steps=24", "--", "--password", f"d{secret}")
    done = leaklab("new", "repros/case", write_script(tmp_path, source), *words, cwd=tmp_path)
    assert (done.returncode, files_with(secret, tmp_path / "repros")) == (0, [])
    assert "set CREDENTIALS_JSON to the path of credentials.json." in done.stdout
    assert "API_TOKEN: ${env:API_TOKEN}" in (tmp_path / "repros/case/case.yaml").read_text()

    done = leaklab("run", "--repeats=1", cwd=tmp_path)
    assert (done.returncode, "needs the environment variable" in done.stdout) == (4, True)
    needed = {"CREDENTIALS_JSON": "credentials.json", "SETTINGS_INI": "settings.ini"}
    variables = os.environ | needed | dict.fromkeys(("API_TOKEN", "PASSWORD"), secret)
    assert leaklab("run", "--repeats=1", cwd=tmp_path, env=variables).returncode == 0


@pytest.mark.network
def test_a_script_with_a_password_in_it_makes_no_case(tmp_path, secret):
    script = write_script(tmp_path, f"PASSWORD = '{secret}'\nstep = int")
    done = leaklab("new", "case", script, "--python", sys.executable, cwd=tmp_path)
    assert (done.returncode, (tmp_path / "case").exists()) == (2, False)


def test_a_mistyped_command_does_not_repeat_its_secret(tmp_path, secret):
    done = leaklab("check", "repro.py", "--password", secret, cwd=tmp_path)
    assert (done.returncode, "--password <secret>" in done.stderr) == (2, True)
