"""The files and the JSON that the commands for one script are asked for."""

import argparse
import json
import os
import sys
import textwrap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from leaklab.commands.output.overwriting import would_lose_data
from leaklab.errors import InputError, LeaklabError
from leaklab.files import write_atomically
from leaklab.store.runs import FORMAT

LOG_LINES = 12


@contextmanager
def errors_as_json(arguments: argparse.Namespace) -> Iterator[None]:
    try:
        yield
    except LeaklabError as error:
        if arguments.json:
            print(json.dumps({"format": FORMAT, "verdict": "error", "reason": str(error)}))
        raise


def output_files(arguments: argparse.Namespace, inputs: Iterable[Path] = ()) -> dict[str, Path]:
    """Refused now, and not after the run."""
    taken = {path.resolve() for path in inputs} - {Path(os.devnull)}
    files: dict[str, Path] = {}
    for kind in ("csv", "html", "markdown"):
        if (name := getattr(arguments, kind, None)) is None:
            continue
        path = Path(name).expanduser()
        parent = next(folder for folder in path.absolute().parents if folder.exists())
        if (
            path.is_dir()
            or not parent.is_dir()
            or not os.access(path if path.exists() else parent, os.W_OK)
        ):
            raise InputError(f"--{kind} {name}: is not a file that can be written. Choose another.")
        if path.suffix.lower() == ".py" or path.resolve() in taken:
            raise InputError(
                f"--{kind} {name}: would overwrite a script, input or output. Choose another."
            )
        if would_lose_data(path):
            raise InputError(
                f"--{kind} {name}: is not leaklab's, and would be lost. Choose another."
            )
        files[kind] = path
        taken.add(path.resolve())
    return files


def show_log(name: str, log: str) -> None:
    if tail := log.rstrip().splitlines()[-LOG_LINES:]:
        print(f"The last output of {name}:", file=sys.stderr)
        print(textwrap.indent("\n".join(line[:300] for line in tail), "    "), file=sys.stderr)


def write_output(path: Path, text: str, label: str) -> None:
    if path == Path("/dev/stdout"):  # which may lead to a file that is being added to
        print(text, end="")
    elif path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8")
    else:
        write_atomically(path.resolve(), text)
    print(f"{label}: {path}", file=sys.stderr)
