"""Keep a user's secrets out of a new case, which refers to the environment for them instead."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from leaklab.masking import Secret, is_secret_name, replaced, secrets_among, secrets_in
from leaklab.runner.setup.references import MOST_SECRET_FILE_BYTES, reference_to

_KEY_FILE = re.compile(r"(?i).*\.(env|key|p12|pfx|jks|keytab)|id_(rsa|dsa|ecdsa|ed25519)|.*netrc")
_QUOTING = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|[^\\'"]""", re.DOTALL)


def holds_a_secret(path: Path) -> bool:
    """Tell by a file's start whether it holds a secret, or if it is no code, by its name."""
    is_source = path.suffix.lower() == ".py"
    if not is_source and (is_secret_name(path.stem) or _KEY_FILE.fullmatch(path.name)):
        return True
    with path.open("rb") as stream:
        start = stream.read(MOST_SECRET_FILE_BYTES)
    return b"\0" not in start and bool(secrets_in(os.fsdecode(start), is_source=is_source))


class CaseSecrets:
    def __init__(self) -> None:
        self.variables: dict[str, str] = {}
        """What the case needs in the environment, with the values that the user gave."""
        self.files: dict[str, str] = {}
        """The case's key `secret_files`."""

    def in_variables(self, variables: Mapping[str, str]) -> dict[str, str]:
        """Replace the secrets in these variables by references."""
        return {
            name: self._referring(value, secrets_in(value, name), name)
            for name, value in variables.items()
        }

    def in_argv(self, argv: Sequence[str]) -> list[str]:
        """Replace the secrets in these arguments by references."""
        return [*map(self._referring, argv, secrets_among(argv))]

    def in_shell(self, command: str) -> str:
        """Replace a command's secrets by variables, which the shell reads and never parses."""

        def expansion(secret: Secret) -> str:
            name = self._variable(secret.name, command[secret.start : secret.end])
            quote = _QUOTING.sub("", command[: secret.start])[:1]
            around = {"'": ("'\"", "\"'"), '"': ("", "")}.get(quote, ('"', '"'))
            return f"${{{name}:?}}".join(around)

        return replaced(command, secrets_in(command), expansion)

    def add_file(self, path: Path, name: str) -> None:
        """Note a file that stays out of the case."""
        if name not in self.files:
            self.files[name] = self._variable(path.name, str(path.absolute()))

    def _referring(self, text: str, secrets: Sequence[Secret], owner: str = "") -> str:
        def reference(secret: Secret) -> str:
            name = secret.name if secret.name == owner else f"{owner} {secret.name or 'secret'}"
            return reference_to(self._variable(name, text[secret.start : secret.end]))

        return replaced(text, secrets, reference)

    def _variable(self, name: str, value: str) -> str:
        """One that holds no other value, here or in the environment."""
        plain = re.sub(r"[^A-Za-z0-9]+", "_", name).strip("_0123456789").upper() or "SECRET"
        names = (plain if number == 1 else f"{plain}_{number}" for number in range(1, 10**4))
        taken = os.environ | self.variables
        free = next(one for one in names if taken.get(one, value) == value)
        self.variables[free] = value
        return free
