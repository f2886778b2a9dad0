"""Fill in a case's `${env:NAME}`, which is read from the environment when a run starts."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from leaklab.masking import remember, remember_value
from leaklab.runner.setup.workspace import SetupError

MOST_SECRET_FILE_BYTES = 2**16
_REFERENCE = re.compile(r"\$\{env:([A-Za-z_]\w*)\}", re.ASCII)


def reference_to(name: str) -> str:
    """Return the text that refers to a variable."""
    return f"${{env:{name}}}"


def resolved(text: str) -> str:
    """Fill in a text's references. Each value is taken for a secret."""

    def value_of(reference: re.Match[str]) -> str:
        remember_value(value := _required(reference[1]))
        return value

    return _REFERENCE.sub(value_of, text)


def resolved_variables(variables: Mapping[str, str]) -> dict[str, str]:
    """Fill in the references of these variables, and remember their secrets."""
    found = {name: resolved(value) for name, value in variables.items()}
    remember(found)
    return found


def link_secret_files(files: Mapping[str, str], folder: Path) -> None:
    """Link each name in the folder to the file whose path its variable holds."""
    for name, variable in files.items():
        path = Path(_required(variable)).expanduser().absolute()
        if not path.is_file():
            raise SetupError(f"Set {variable} to the path of {name}.", f"found no {name}")
        with path.open("rb") as stream:
            remember({"": os.fsdecode(stream.read(MOST_SECRET_FILE_BYTES))})
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).unlink(missing_ok=True)
        (folder / name).symlink_to(path)


def _required(name: str) -> str:
    if name not in os.environ:
        raise SetupError(f"Set {name}, and run again.", f"needs the environment variable {name}")
    return os.environ[name]
