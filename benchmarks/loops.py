"""The archive's cases as reporters write them: a loop of ten passes that prints its memory.

Each is verified in that form and with its step(). The verdicts, and before's rates, must agree.
"""

import ast
import contextlib
import sys
import tempfile
import textwrap
from pathlib import Path

import leaklab
from leaklab.experiment.cases.folder import load_folder

REPROS = Path(__file__).resolve().parents[1] / "repros"
CASES = (
    *("attrs-linecache", "h5py-attributes", "msgspec-long-tuples", "msgspec-raw-copy"),
    *("multidict-pop", "numpy-flat-assignment", "pillow-draw-text", "pyarrow-list-of-dicts"),
    *("scipy-cdist", "ujson-big-integers"),
)
MOST_APART = 0.1
_SHOW = "print(i, 'RSS:', resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, 'MB')"
# They take turns. At the top level, attrs would chain each class to the last through the globals.
FORMS = (
    "def main():\n  for i in range(10):\n{body}\n    {show}\nif __name__ == '__main__':\n  main()",
    "for i in range(10):\n{body}\n    {show}",
    "i = 0\nwhile i < 10:\n{body}\n    i += 1\n    {show}",
)


def as_posted(source: str, form: str) -> str:
    """The last statement of each of these steps is its only `return`."""
    *set_up, step = ast.parse(source).body
    assert isinstance(step, ast.FunctionDef)
    body = "\n".join(map(ast.unparse, step.body)).replace("return ", "result = ")
    loop = form.format(body=textwrap.indent(body, "    "), show=_SHOW)
    return "\n".join(["import resource", *map(ast.unparse, set_up), loop, ""])


def compare(name: str, form: str, scratch: Path) -> bool:
    case, script = load_folder(REPROS / name).case, REPROS / name / "repro.py"
    before, after = (case.environments[case.environment_of(arm)] for arm in ("before", "after"))
    posted = scratch / "posted.py"
    posted.write_text(as_posted(script.read_text(), form))
    stepped, looped = (
        leaklab.verify(path, before=before.pip, after=after.pip, python=before.python or "3")
        for path in (script, posted)
    )
    rates = [found.before.rate.per_step if found.before.rate else 0 for found in (stepped, looped)]
    apart = abs(rates[1] / rates[0] - 1)
    print(
        f"{name}: {stepped.verdict}, {looped.verdict}; {rates[0]:.0f}, {rates[1]:.0f}; {apart:.1%}"
    )
    return stepped.verdict == looped.verdict and apart <= MOST_APART


def main() -> int:
    print("case: verdicts with step() and as a loop; before's bytes per step; their difference")
    names = sys.argv[1:] or CASES
    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        agree = [compare(case, FORMS[at % len(FORMS)], Path(name)) for at, case in enumerate(names)]
    print(f"{sum(agree)} of {len(agree)} agree")
    return not all(agree)


if __name__ == "__main__":
    sys.exit(main())
