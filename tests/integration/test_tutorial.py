"""The tutorial's commands, as they are written."""

import os
import re
import shlex
import subprocess
import sys

import pytest
from small_cases import ROOT

from leaklab.environments.installers.settings import pip_settings

pytestmark = pytest.mark.network

END = "--- end of the command ---"
# Numbers of steps and times differ from run to run. These parts of the output do not.
CLAIM = re.compile(
    r"^(?:Leak|Fixed)[^:]*:|112 bytes per \w+|shows no leak|\(100%\) in \w+ \(\S+\)"
    r"|JSONToObj > JSON_DecodeObject|\d+ (?:passed|failed)",
    re.MULTILINE,
)


def claims_in(output):
    return set(CLAIM.findall(output))


def test_the_tutorial_gives_what_it_shows_in_an_environment_with_only_the_plugin(tmp_path):
    text = (ROOT / "docs/getting-started/tutorial.md").read_text()
    for name, source in re.findall(r"as `(\S+)`:\n\n```python\n(.*?)```", text, re.DOTALL):
        (tmp_path / name).write_text(source)
    sessions = "".join(re.findall(r"```console\n(.*?)```", text, re.DOTALL))
    steps = [step.partition("\n")[::2] for step in re.split(r"^\$ ", sessions, flags=re.M)[1:]]
    commands = [command for command, _ in steps] + ["pip freeze"]
    script = "".join(f"{command}\necho {shlex.quote(END)}\n" for command in commands)
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"  # noqa: PTH120
    variables = pip_settings().variables | os.environ | {"LEAKLAB": str(ROOT), "PATH": path}
    variables["PYTEST_ADDOPTS"] = "-W error"  # as many suites have it
    done = subprocess.run(
        ["bash", "-c", script], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    print(done.stdout, done.stderr)
    *outputs, installed, _ = done.stdout.split(f"{END}\n")
    for (command, shown), output in zip(steps, outputs, strict=True):
        assert claims_in(output) == claims_in(shown), command
    assert sum(bool(claims_in(shown)) for _, shown in steps) == 6
    ours = {re.match(r"[\w-]+", line)[0].lower() for line in installed.splitlines()}
    assert ours - {"pytest", "iniconfig", "pluggy", "pygments", "ujson"} == {
        *("leaklab", "humanfriendly", "numpy", "nvidia-ml-py", "packaging", "platformdirs", "uv")
    }
    refused = subprocess.run(
        [tmp_path / ".venv/bin/leaklab", "run"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "pip install 'leaklab[workflow]'" in refused.stderr
