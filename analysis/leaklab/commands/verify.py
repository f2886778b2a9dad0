"""Run a script or a case before and after a fix. Did the fix work?"""

import argparse
from pathlib import Path

from leaklab.commands import options
from leaklab.errors import InputError
from leaklab.flags import add_flags

_FOR_A_CASE = ("targets", "scale", "repeats", "force")
_FOR_BOTH = ("script", "before", "after", "repo", "json", "html", "markdown", "csv", "execute")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `leaklab verify`."""
    options.add_reproduction(parser, or_a_case=True)
    options.add_arms(parser)
    options.add_question(parser)
    group = parser.add_argument_group("for a case, whose arms --before and --after can also name")
    target = {"--target TARGET": "llvm (or cpu) or cuda (default: all)"}
    add_flags(group, target, action="append", dest="targets")
    add_flags(group, {"--scale SCALE": "quick (the default) or faithful"})
    add_flags(group, {"--repeats N": "runs of each arm (default: the case's own number)"})
    add_flags(group, {"--force": "measure again what an earlier call has stored"})
    options.add_outputs(parser)


def execute(arguments: argparse.Namespace) -> int:
    """Measure both arms, and show the verdict on the fix."""
    from leaklab.commands.output.files import errors_as_json

    with errors_as_json(arguments):
        is_a_case = _names_a_case(arguments.script)
        _refuse_the_other_flags(arguments, is_a_case=is_a_case)
    if is_a_case:
        from leaklab.commands.output.case import verify_and_show

        return verify_and_show(arguments)
    from leaklab.commands.output.script import run_and_show

    if not (arguments.before or arguments.after or arguments.repo):
        raise InputError("Say what to compare, with --before, --after or --repo.")
    return run_and_show(arguments)


def _names_a_case(word: str | None) -> bool:
    """It is a case's folder or file, or a plain word that names no file."""
    from leaklab.experiment.cases.folder import CASE_FILE_NAMES, case_file_in

    path = Path(word or "").expanduser()
    if not word or path.is_file():
        return path.name.lower() in CASE_FILE_NAMES
    return bool(case_file_in(path)) or not (path.suffix or "/" in word)


def _refuse_the_other_flags(arguments: argparse.Namespace, *, is_a_case: bool) -> None:
    given = [name for name, value in vars(arguments).items() if value and name not in _FOR_BOTH]
    flags = {"targets": "--target", "packages": "--with", "program": "what follows --"}
    for name in (name for name in given if (name in _FOR_A_CASE) != is_a_case):
        flag = flags.get(name, f"--{name}")
        if is_a_case:
            raise InputError(
                f"{flag} is for a script, and {arguments.script} is taken for a case, which sets "
                "that itself. Give packages, variables and interpreters to --before or --after."
            )
        raise InputError(f"{flag} is for a case. Leave it out for a script.")
