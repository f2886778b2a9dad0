"""The flags that the commands for one script share."""

import argparse
from typing import TYPE_CHECKING

from leaklab.errors import InputError

if TYPE_CHECKING:
    from leaklab.scripts.script import Script

_SPEC = "a pip requirement, a wheel, a folder, a git URL or conda-forge::name=1.2"


def add_reproduction(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Words after -- are the script's arguments, or with no script, a command to run."
    )
    parser.add_argument(
        "script",
        nargs="?",
        metavar="SCRIPT",
        help="a script, a notebook, a Markdown file or a program",
    )
    add = parser.add_argument_group("environment").add_argument
    add("--python", metavar="X", help="a version, or an interpreter's path (default: this one)")
    add("--with", action="append", dest="packages", metavar="SPEC", help=f"install {_SPEC}")
    add("--env", action="append", metavar="NAME=VALUE", help="set an environment variable")
    add = parser.add_argument_group("for a program with no step()").add_argument
    add("--loop", metavar="LINE", help="take the loop that starts there, and not the one found")
    add("--request", metavar="URL", help="it is a server: each GET of this URL is a step")
    add("--client", metavar="COMMAND", help="it is a server: each run of this command is a step")
    add("--every", metavar="SECONDS", help="sample it by the clock (a command's default: 0.1)")
    add("--match", metavar="PATTERN", help="take each line of output that matches for a step")
    add("--protocol", action="store_true", help="it reports its steps in the line protocol")
    add = parser.add_argument_group("limits").add_argument
    add("--budget", metavar="SECONDS", help="the time for stepping, in each run (default: 20)")
    add("--steps", metavar="N", help="run exactly N steps, in place of a budget")
    add("--memory", metavar="SIZE", help="the most it may use (default: half the RAM, up to 8GiB)")
    add("--timeout", metavar="SECONDS", help="end a run that hangs (default: the budget + 15min)")


def add_arms(parser: argparse.ArgumentParser) -> None:
    kinds = f"{_SPEC}; or a patch, NAME=VALUE, another script, or python==3.12"
    for name, text in (("before", f"what has the bug: {kinds}"), ("after", "what has the fix")):
        parser.add_argument(f"--{name}", action="append", metavar="SPEC", help=text)


def add_outputs(parser: argparse.ArgumentParser, *, only_a_page: bool = False) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    add("--html", metavar="FILE", help="write a report in one file")
    if not only_a_page:
        add("--markdown", metavar="FILE", help="write a comment for a pull request")
        add("--csv", metavar="FILE", help="write the samples")


def script_from(arguments: argparse.Namespace) -> "Script":
    from leaklab.scripts.script import make_script

    flags = vars(arguments)
    names = ("budget", "steps", "memory", "timeout", "every", "match", "protocol", "loop")
    options = {name: flags.get(name) for name in (*names, "request", "client", "question")}
    options |= {"env": dict(map(_pair, flags["env"] or ()))}
    specs = {"with": flags["packages"], "before": flags.get("before"), "after": flags.get("after")}
    given = {flag: typed for flag, typed in specs.items() if typed}
    return make_script(arguments.script, arguments.program, arguments.python, given, options)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--env {text}: give a value too, as in --env {text}=1")
    return name, value
