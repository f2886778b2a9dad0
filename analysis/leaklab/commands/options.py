"""Declare the flags that the commands for one script share."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from leaklab.errors import InputError, set_once
from leaklab.flags import Once, add_flags

if TYPE_CHECKING:
    from leaklab.scripts.script import Script

_SPEC = "a requirement or a file of them, a wheel, a folder, a git URL or conda-forge::name=1.2"
_ARM_FLAGS = ("--with", "--before", "--after", "--arm")
_OF_PIP = ("-r", "--requirement", "-e", "--editable", "-c", "--constraint")
_PIP_FLAGS = {
    "-r/--requirement FILE": "install a requirements file",
    "-c/--constraint FILE": "keep to a constraints file",
    "-e/--editable FOLDER": "the same as --with FOLDER",
}
_STEPS = {
    "--loop LINE": "take the loop that starts there, and not the one found",
    "--request URL": "it is a server: each GET of this URL is a step",
    "--client COMMAND": "it is a server: each run of this command is a step",
    "--every SECONDS": "sample it by the clock (a command's default: 0.1)",
    "--match PATTERN": "take each line of output that matches for a step",
    "--protocol": "it reports its steps in the line protocol",
}
_LIMITS = {
    "--budget SECONDS": "the time for stepping, in each run (default: 20)",
    "--steps N": "run exactly N steps, in place of a budget",
    "--memory SIZE": "the most it may use (default: half the RAM, up to 8GiB)",
    "--timeout SECONDS": "end a run that hangs (default: the budget + 15min)",
}
_OUTPUTS = {
    "--json": "print one JSON object, and nothing else",
    "--html FILE": "write a report in one file",
    "--markdown FILE": "write a comment for a pull request",
}


def join_pip_options(argv: Sequence[str]) -> list[str]:
    """Join `--with -r FILE` into one word, or argparse would take the -r for a flag of ours."""
    joined, pending = [], list(argv)
    while pending:
        word = pending.pop(0)
        if word in _ARM_FLAGS and len(pending) > 1 and pending[0] in _OF_PIP:
            word = f"{word}={pending.pop(0)} {shlex.quote(pending.pop(0))}"
        elif word in _ARM_FLAGS and pending and pending[0].partition(" ")[0] in _OF_PIP:
            word = f"{word}={pending.pop(0)}"
        joined.append(word)
    return joined


def add_reproduction(parser: argparse.ArgumentParser, *, or_a_case: bool = False) -> None:
    """Add the arguments that name a program, its environment, its steps and its limits."""
    parser.epilog = "Words after -- are the script's arguments, or with no script, a command."
    kinds = "a script, a notebook, a Markdown file or a program" + "; or a case" * or_a_case
    parser.add_argument("script", nargs="?", metavar="SCRIPT", help=kinds)
    group = parser.add_argument_group("environment")
    python = "a version, or an interpreter's path (default: this one)"
    add_flags(group, {"--python X": python}, action=Once)
    add_flags(group, {"--with SPEC": f"install {_SPEC}"}, action="append", dest="packages")
    for usage, text in _PIP_FLAGS.items():
        as_spec = partial(_as_pip_option, usage[:2])
        add_flags(group, {usage: text}, action="append", dest="packages", type=as_spec)
    add_flags(group, {"--env NAME=VALUE": "set an environment variable"}, action="append")
    add_flags(parser.add_argument_group("for a program with no step()"), _STEPS, action=Once)
    add_flags(parser.add_argument_group("limits"), _LIMITS)


def _as_pip_option(flag: str, value: str) -> str:
    return f"{flag} {shlex.quote(value)}"


def add_arms(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say what is compared."""
    repo = "the git repository whose refs are compared (by default HEAD, the working tree)"
    add_flags(parser, {"--repo FOLDER": repo}, action=Once)
    kinds = f"{_SPEC}; or a ref of --repo, a patch, NAME=VALUE, another script, or python==3.12"
    arms = {"--before SPEC": f"what has the bug: {kinds}", "--after SPEC": "what has the fix"}
    add_flags(parser, arms, action="append")


def add_question(parser: argparse.ArgumentParser) -> None:
    """Add the flag that chooses the metric."""
    text = "what to compare: growth per step (the default), the peak, or what is held at the end"
    choices = ("growth", "peak", "retention")
    parser.add_argument("--question", action=Once, choices=choices, help=text)


def add_outputs(parser: argparse.ArgumentParser, *, with_samples: bool = True) -> None:
    """Add the flags that ask for JSON and for files."""
    samples = {"--csv FILE": "write the samples"} if with_samples else {}
    add_flags(parser.add_argument_group("output"), _OUTPUTS | samples)


def script_from(
    arguments: argparse.Namespace, arms: Mapping[str, Sequence[str]] | None = None, **fixed: Any
) -> "Script":
    """Return the script that the parsed arguments describe, with these arms and options."""
    from leaklab.scripts.script import make_script

    flags = {**vars(arguments), **fixed}
    names = ("budget", "steps", "memory", "timeout", "every", "match", "protocol", "loop")
    options = {name: flags.get(name) for name in (*names, "request", "client", "question")}
    options |= {"repo": flags["repo"]} if "before" in flags or arms else {}
    variables: dict[str, str] = {}
    for name, equals, value in (text.partition("=") for text in flags["env"] or ()):
        if not equals:
            raise InputError(f"--env {name}: give a value too, as in --env {name}=1")
        set_once(variables, "--env", name, value)
    options |= {"env": variables}
    specs = {"with": flags["packages"], "before": flags.get("before"), "after": flags.get("after")}
    given = {flag: typed for flag, typed in specs.items() if typed} | dict(arms or {})
    return make_script(arguments.script, arguments.program, arguments.python, given, options)
