"""Errors that are shown as a message, never as a traceback, and their exit codes."""

EXIT_LEAK = 1
EXIT_BAD_INPUT = 2
EXIT_INCONCLUSIVE = 3
EXIT_FAILED = 4
EXIT_INTERRUPTED = 130


class LeaklabError(Exception):
    """A reproduction, its environment or the workflow failed."""

    exit_code = EXIT_FAILED


class InputError(LeaklabError):
    """The user gave something that cannot be used. The message says what to do next."""

    exit_code = EXIT_BAD_INPUT


def message_of(error: LeaklabError | OSError) -> str:
    if isinstance(error, LeaklabError):
        return str(error)
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}. Correct that and run again."
