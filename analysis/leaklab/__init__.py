"""Did that fix really fix the memory leak?

The command line, the JSON files, the case files and the names in `__all__` are the public
interface. The modules of this package are not.

PYTEST_DONT_REWRITE: a measured pytest imports this first, and must not warn of that.
"""

from typing import TYPE_CHECKING

from leaklab.errors import InputError, LeaklabError

if TYPE_CHECKING:
    from leaklab.api import Check, Rate, Tables, Verification, check, load, verify

__version__ = "0.1.0"
__all__ = [
    "Check",
    "InputError",
    "LeaklabError",
    "Rate",
    "Tables",
    "Verification",
    "check",
    "load",
    "verify",
]


def __getattr__(name: str) -> object:
    """Import the API on first use, since the command line should not wait for it."""
    if name in __all__:
        from importlib import import_module

        try:
            return getattr(import_module("leaklab.api"), name)
        except ImportError as error:
            lacking = f"leaklab.{name} needs the cli extra: pip install 'leaklab[cli]'"
            raise ImportError(f"{error}. {lacking}") from None
    raise AttributeError(f"module 'leaklab' has no attribute {name!r}")
