import ast

import pytest

from leaklab.experiment.cases.archive import load_cases
from leaklab.probe.script.loops import Loops, has_step


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("async def step(n=1): pass", True),
        ("step = make()\ntimeit(step)", True),
        ("from work import run as step", True),
        ("try:\n def step(): pass\nfinally: pass", True),
        ("def step(batch): pass", False),
        ("for step in range(3): optimizer.step()", False),
        ("step = args.step\nfor i in range(0, n, step): pass", False),
        ("step = 0\nwhile True: step += 1", False),
        ("class A:\n def step(self): pass", False),
        ("from math import *", False),
    ],
)
def test_only_a_function_with_no_parameters_is_a_step(source, expected):
    assert has_step(ast.parse(source)) is expected


def test_the_archives_scripts_have_their_steps():
    folders = (folder for folder in load_cases(["all"]) if not folder.case.sampling)
    scripts = [folder.path / folder.case.script for folder in folders]
    assert [path for path in scripts if not has_step(ast.parse(path.read_bytes()))] == []


@pytest.mark.parametrize(
    "source",
    [
        "for i in range(9): warm()\nfor i in range(9): work()  # this\nfor s in top: print(s)",
        "for i in range(9): print(rss())  # this\nfor i in range(9): work()",
        "while True:  # this\n for i in range(9): work()",
        "def work():\n for i in range(9): print(rss())\nfor i in range(9): work()  # this",
        "def unused():\n while True: print(rss())\nfor row in rows: work()  # this",
        "for mode in ('a', 'b'):\n for i in range(9): work(mode)  # this",
        "def main():\n while True: work()  # this\nThread(target=main).start()",
        "class T(Thread):\n def run(self):\n  while True: work()  # this\nT().start()",
        "async def main():\n async for row in rows(): work()  # this\nasyncio.run(main())",
        "for name in names: load(name)\nfor name in names: work(name)  # this",
    ],
)
def test_the_loop_that_is_meant_is_chosen(source):
    loop, _ = Loops(ast.parse(source)).choose(0)
    assert source.split("\n")[loop.lineno - 1].endswith("# this")


@pytest.mark.parametrize(
    ("source", "objection"),
    [
        ("for i in tqdm(range(9)):\n if i % 3 == 0: print(f'{i}', '{}'.format(i + 1))", ""),
        ("def show(n): pass\nfor i in range(9): show(i); d = {1: 2}; d.pop(1)", ""),
        (
            "'See https://example.org/1'\nfor i in range(9): pd.read_csv('a'); get('http://localhost')",
            "",
        ),
        ("n = 0\nwhile n < 9: work(); n += 1", ""),
        ("for i in range(9): save(f'{i}.png')", "its work depends on i"),
        ("for i in range(9): print(work(i))", "its work depends on i"),
        ("for i in range(9):\n if i < 5: work()", "its work depends on i"),
        ("def work(): return rows[i]\nfor i in range(9): work()", "its work depends on i"),
        ("for _ in range(9): frame = video.read()", "it may use up video"),
        ("def work(): next(rows)\nfor _ in range(9): work()", "it may use up rows"),
        (
            "URL = 'https://example.org'\nfor _ in range(9): get(URL)",
            "",
        ),
        ("for row in rows: work(row)", "it does not count its passes"),
    ],
)
def test_a_loop_is_run_longer_only_where_that_is_safe(source, objection):
    loops = Loops(ast.parse(source))
    assert loops.why_not_longer(loops.choose(0)[0])[0] == objection
