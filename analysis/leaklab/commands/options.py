"""The flags that the commands for one script share."""

import argparse
import shlex
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from leaklab.errors import InputError, set_once

if TYPE_CHECKING:
    from leaklab.scripts.script import Script

_SPEC = "a requirement or a file of them, a wheel, a folder, a git URL or conda-forge::name=1.2"
_ARM_FLAGS = ("--with", "--before", "--after")
_OF_PIP = ("-r", "--requirement", "-e", "--editable", "-c", "--constraint")


def join_pip_options(argv: Sequence[str]) -> list[str]:
    """argparse would take the -r of `--with -r FILE` for a flag of ours."""
    joined, pending = [], list(argv)
    while pending:
        word = pending.pop(0)
        if word in _ARM_FLAGS and len(pending) > 1 and pending[0] in _OF_PIP:
            word = f"{word}={pending.pop(0)} {shlex.quote(pending.pop(0))}"
        elif word in _ARM_FLAGS and pending and pending[0].partition(" ")[0] in _OF_PIP:
            word = f"{word}={pending.pop(0)}"
        joined.append(word)
    return joined


class Once(argparse.Action):
    """argparse's own would drop all values but the last, and half a request would be measured."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        if getattr(namespace, self.dest) not in (None, values):
            parser.error(f"{option_string} is given two values, and takes one. Keep one.")
        setattr(namespace, self.dest, values)


def _as_pip_option(flag: str) -> Callable[[str], str]:
    return lambda value: f"{flag} {shlex.quote(value)}"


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
    add(
        "--python",
        action=Once,
        metavar="X",
        help="a version, or an interpreter's path (default: this one)",
    )
    add("--with", action="append", dest="packages", metavar="SPEC", help=f"install {_SPEC}")
    for flags, value, text in (
        (("-r", "--requirement"), "FILE", "install a requirements file"),
        (("-c", "--constraint"), "FILE", "keep to a constraints file"),
        (("-e", "--editable"), "FOLDER", "the same as --with FOLDER"),
    ):
        kind = _as_pip_option(flags[0])
        add(*flags, action="append", dest="packages", type=kind, metavar=value, help=text)
    add("--env", action="append", metavar="NAME=VALUE", help="set an environment variable")
    add = parser.add_argument_group("for a program with no step()").add_argument
    add(
        "--loop",
        action=Once,
        metavar="LINE",
        help="take the loop that starts there, and not the one found",
    )
    add(
        "--request",
        action=Once,
        metavar="URL",
        help="it is a server: each GET of this URL is a step",
    )
    add(
        "--client",
        action=Once,
        metavar="COMMAND",
        help="it is a server: each run of this command is a step",
    )
    add(
        "--every",
        action=Once,
        metavar="SECONDS",
        help="sample it by the clock (a command's default: 0.1)",
    )
    add(
        "--match",
        action=Once,
        metavar="PATTERN",
        help="take each line of output that matches for a step",
    )
    add("--protocol", action="store_true", help="it reports its steps in the line protocol")
    add = parser.add_argument_group("limits").add_argument
    add("--budget", metavar="SECONDS", help="the time for stepping, in each run (default: 20)")
    add("--steps", metavar="N", help="run exactly N steps, in place of a budget")
    add("--memory", metavar="SIZE", help="the most it may use (default: half the RAM, up to 8GiB)")
    add("--timeout", metavar="SECONDS", help="end a run that hangs (default: the budget + 15min)")


def add_arms(parser: argparse.ArgumentParser) -> None:
    kinds = f"{_SPEC}; or a ref of --repo, a patch, NAME=VALUE, another script, or python==3.12"
    parser.add_argument(
        "--repo",
        action=Once,
        metavar="FOLDER",
        help="the git repository whose refs are compared (by default HEAD, the working tree)",
    )
    for name, text in (("before", f"what has the bug: {kinds}"), ("after", "what has the fix")):
        parser.add_argument(f"--{name}", action="append", metavar="SPEC", help=text)


def add_question(parser: argparse.ArgumentParser) -> None:
    """Add the flag that chooses the metric."""
    text = "what to compare: growth per step (the default), the peak, or what is held at the end"
    parser.add_argument(
        "--question", action=Once, choices=("growth", "peak", "retention"), help=text
    )


def add_outputs(parser: argparse.ArgumentParser, *, with_samples: bool = True) -> None:
    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print one JSON object, and nothing else")
    add("--html", metavar="FILE", help="write a report in one file")
    add("--markdown", metavar="FILE", help="write a comment for a pull request")
    if with_samples:
        add("--csv", metavar="FILE", help="write the samples")


def script_from(arguments: argparse.Namespace) -> "Script":
    from leaklab.scripts.script import make_script

    flags = vars(arguments)
    names = ("budget", "steps", "memory", "timeout", "every", "match", "protocol", "loop")
    options = {name: flags.get(name) for name in (*names, "request", "client", "question")}
    options |= {"repo": flags["repo"]} if "before" in flags else {}
    variables: dict[str, str] = {}
    for name, value in map(_pair, flags["env"] or ()):
        set_once(variables, "--env", name, value)
    options |= {"env": variables}
    specs = {"with": flags["packages"], "before": flags.get("before"), "after": flags.get("after")}
    given = {flag: typed for flag, typed in specs.items() if typed}
    return make_script(arguments.script, arguments.program, arguments.python, given, options)


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--env {text}: give a value too, as in --env {text}=1")
    return name, value
