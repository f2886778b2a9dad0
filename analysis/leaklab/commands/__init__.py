"""Run the command line. Each subcommand is a module with `configure` and `execute`.

Those modules import the stages inside `execute`, so that --help and short commands start fast.
"""

import argparse
import atexit
import gc
import io
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

import leaklab
from leaklab.commands import clean, job, options, run
from leaklab.commands.output.pipes import ignore_broken_pipe
from leaklab.errors import EXIT_FAILED, EXIT_INTERRUPTED, HOW_TO_RESUME, LeaklabError, message_of

COMMANDS = (
    "check verify compare explain bisect watch judge new run bundle list lock doctor clean report"
)
_TAKE_A_PROGRAM = ("check", "verify", "compare", "explain", "bisect", "new")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The message may quote the words that it could not place."""
        from leaklab.masking import mask

        super().error(mask(message))


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of all subcommands."""
    parser = _Parser(prog="leaklab", description="Did that fix really fix the memory leak?")
    parser.add_argument("--version", action="version", version=f"leaklab {leaklab.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS.split():
        module = import_module(f"leaklab.commands.{'listing' if name == 'list' else name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.configure(command)
        command.set_defaults(execute=module.execute)
    # With no help text it is not listed: only the Snakefile calls it.
    hidden = commands.add_parser("job")
    job.configure(hidden)
    hidden.set_defaults(execute=job.execute)
    return parser


def _provide_libraries(arguments: argparse.Namespace) -> None:
    from leaklab.commands import libraries

    if arguments.execute is run.execute:
        libraries.require_workflow()
    elif arguments.execute not in (job.execute, clean.execute):
        libraries.provide_cli()


def main(argv: Sequence[str] | None = None) -> int:
    """Run one subcommand, show its error as a message, and return its exit code."""
    argv = list(sys.argv[1:] if argv is None else argv)
    # argparse cannot keep a program's words apart from an optional script's name.
    end = argv.index("--") if "--" in argv and argv[0] in _TAKE_A_PROGRAM else len(argv)
    ours, program = options.join_pip_options(argv[:end]), argv[end + 1 :]
    arguments = make_parser().parse_args(ours, argparse.Namespace(program=program))
    sys.stdout, sys.stderr = map(ignore_broken_pipe, (sys.stdout, sys.stderr))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # users' text, in any locale
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that clean-up runs
    atexit.register(gc.freeze)  # the last garbage collection would take a sixth of a short job
    try:
        _provide_libraries(arguments)
        return int(arguments.execute(arguments))
    except LeaklabError as error:
        print(error, file=sys.stderr)
        return error.exit_code
    except OSError as error:
        print(message_of(error), file=sys.stderr)
        return EXIT_FAILED
    except KeyboardInterrupt:
        if arguments.execute is job.execute:
            return EXIT_INTERRUPTED
        kept = f" {HOW_TO_RESUME}" if arguments.execute is run.execute else ""
        print(f"Interrupted.{kept}", file=sys.stderr)
        return EXIT_INTERRUPTED
