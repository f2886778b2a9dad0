"""Define the errors that are shown as a message and not as a traceback, and their exit codes."""

from typing import TypeVar

Value = TypeVar("Value")

EXIT_LEAK = 1
EXIT_BAD_INPUT = 2
EXIT_INCONCLUSIVE = 3
EXIT_FAILED = 4
EXIT_INTERRUPTED = 130
HOW_TO_RESUME = "Finished runs are kept. To resume, give the same command again."


class LeaklabError(Exception):
    """A reproduction, its environment or the workflow failed."""

    exit_code = EXIT_FAILED

    def __init__(self, *arguments: object) -> None:
        """A message may quote what the user typed, or what a tool has printed."""
        super().__init__(*(_masked(one) if isinstance(one, str) else one for one in arguments))


class InputError(LeaklabError):
    """The user gave something that cannot be used. The message says what to do next."""

    exit_code = EXIT_BAD_INPUT


def _masked(text: str) -> str:
    from leaklab.masking import mask  # every run of pytest imports this file

    return mask(text)


def message_of(error: LeaklabError | OSError) -> str:
    """Return an error's message, with a next step if it is the system's."""
    if isinstance(error, LeaklabError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return _masked(f"{place}{error.strerror or error}. Correct that and run again.")


def set_once(settings: dict[str, Value], flag: str, name: str, value: Value) -> None:
    """Refuse a second value for a name, which would drop the first without a word."""
    if settings.setdefault(name, value) != value:
        raise InputError(f"{flag} gives {name} two values, and a run can have only one. Keep one.")
