"""Scripts, notebooks and Markdown files as they were posted."""

import json

import pytest
from small_cases import answer, write_script

HEAD = "import asyncio, ctypes, resource, sys\nlibc = ctypes.CDLL(None)\n"
LEAK = "libc.malloc(4088)"
SHOW = "print(i, resource.getrusage(0).ru_maxrss)"
REPORT = """
def rss():
    for line in open("/proc/self/status"):
        if line.startswith("VmRSS"):
            return line

def main():
    kept = []
    for _ in range(3):
        bytes(10)
    for i in range(5):
        kept.append(bytes(4055))
        print("after", i + 1, rss())
    sys.exit("not reached")

if __name__ == "__main__":
    main()
"""
LOOPS = {
    "while": f"i = 0\nwhile i < 4:\n {LEAK}\n i += 1\n if i % 2 == 0: {SHOW}",
    "async": f"async def main():\n for i in range(3):\n  await asyncio.sleep(0)\n  {LEAK}\n"
    "asyncio.run(main())",
    "catches all": f"step = 0\nwhile True:\n try:\n  while step >= 0: step += 1; {LEAK}; break\n"
    " except BaseException: pass",
}


@pytest.fixture
def check(tmp_path):
    def check(source, *flags, name="repro.py", command="check"):
        return answer(command, write_script(tmp_path, source, name), *flags, cwd=tmp_path)

    return check


def assert_leaks_4096(found):
    assert found["verdict"] == "leak"
    assert found["rate"]["per_step"] == pytest.approx(4096, rel=0.03)


@pytest.mark.network
def test_the_loop_that_prints_memory_is_found_run_longer_and_explained(check):
    found = check(HEAD + REPORT, "--budget", 3, command="explain")
    assert_leaks_4096(found)
    assert found["loop"] == {"line": 13, "text": "for i in range(5)"}
    assert "`for i in range(5)` at line 13, which was run past its 5 passes" in found["reason"]
    assert found["held_by"] == "kept in main() (list)"
    assert found["explanation"]["stacks"][0]["source"] == "kept.append(bytes(4055))"


@pytest.mark.parametrize("kind", LOOPS)
def test_each_kind_of_loop_makes_steps(check, kind):
    found = check(HEAD + LOOPS[kind], "--steps", 300)
    assert_leaks_4096(found)
    assert found["steps"] == 300


def test_a_clean_loop_is_clean_and_a_flag_names_the_other(check):
    source = f"{HEAD}for i in range(3): {SHOW}\nfor i in range(3): {LEAK}; {SHOW}"
    found = check(source, "--steps", 500)
    assert found["verdict"] == "no-leak"
    assert "other loops, which were not measured: try --loop 4" in found["reason"]
    assert_leaks_4096(check(source, "--steps", 100, "--loop", 4))
    assert "has no loop at line 1. Its loops start at 3, 4" in check(source, "--loop", 1)["reason"]


def test_a_loop_that_cannot_go_on_is_judged_as_it_is_or_says_so(check):
    source = f"{HEAD}sizes = [4088] * {{0}}\nfor i in range({{0}}): libc.malloc(sizes[i])"
    found = check(source.format(5))
    assert (found["exit"], found["steps"]) == (3, 5)
    assert "it was not run longer, as its work depends on i" in found["reason"]
    assert "--steps N runs that many" in found["stderr"]
    found = check(source.format(40), "--steps", 500)
    assert_leaks_4096(found)
    assert (found["steps"], "a further pass raised IndexError" in found["reason"]) == (40, True)


def test_a_cache_that_a_short_loop_does_not_fill_is_no_leak(check):
    source = """
        import functools
        load = functools.lru_cache(5000)(lambda key: bytes(4000))
        for key in map(str, range(1000)):
            load(key)
    """
    assert check(source)["shape"] == "bounded"


@pytest.mark.network
def test_a_notebook_is_run_without_its_shell_commands(check, tmp_path):
    cells = [
        f"!touch installed\n%matplotlib inline\n{HEAD}kept = []",
        "%%bash\ntouch installed",
        "%%time\nfor i in range(3):\n    await asyncio.sleep(0)\n    kept.append(bytes(4055))",
    ]
    cells = [{"cell_type": "code", "source": cell.splitlines(True)} for cell in cells]
    notebook = json.dumps({"cells": [{"cell_type": "markdown", "source": ["# A leak"]}, *cells]})
    found = check(notebook, "--steps", 400, name="leak.ipynb", command="explain")
    assert_leaks_4096(found)
    assert "at line 2 of cell 3" in found["reason"]
    assert found["explanation"]["stacks"][0]["source"] == "kept.append(bytes(4055))"
    assert not (tmp_path / "installed").exists()


@pytest.mark.network
def test_a_markdown_file_keeps_its_line_numbers(check):
    page = (
        f"# It leaks\n```sh\npip install x\n```\n1. Run:\n   ```Python\n   import ctypes\n"
        f"   libc = ctypes.CDLL(None)\n   for i in range(3):\n       {LEAK}\n   ```\n"
        "```python\nRSS: 10 MB\n```\n"
    )
    found = check("\ufeff" + page.replace("\n", "\r\n"), "--steps", 100, name="ISSUE.MD")
    assert_leaks_4096(found)
    assert found["loop"]["line"] == 9


@pytest.mark.parametrize(
    ("name", "source", "message"),
    [
        ("a.md", "No code.", "a.md: has no fenced block of Python"),
        ("a.md", "\n```python\nfor i in range(3):\n  f(\n```", "syntax error at line 4"),
        ("a.ipynb", "{", "a.ipynb: is no notebook"),
        ("a.py", "if False:\n while True: pass", "never ran its loop at line 2"),
        ("a.c", "int main() {}", "a.c: is source code. Build it"),
    ],
)
def test_bad_input_names_its_cause(check, name, source, message):
    found = check(source, name=name)
    assert (found["exit"], message in found["reason"]) == (2, True)
