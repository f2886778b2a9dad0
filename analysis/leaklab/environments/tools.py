"""Install the packages that leaklab itself needs on first use, from the hashed locks in locks/."""

from collections.abc import Callable
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.installers.uv import BY_HASH, uv
from leaklab.errors import LeaklabError
from leaklab.files import bundled_root, capture, hash_file, hash_value

LOCKS = bundled_root() / "locks"
_ASK_FOR_THE_ABI = "import sysconfig; print(sysconfig.get_config_var('SOABI'))"


def tool_folder(name: str, python: Path, announce: Callable[[], None]) -> Path:
    """Return a folder with the packages of one lock, which all Pythons of one kind share."""
    lock = LOCKS / f"{name}.txt"

    def install(folder: Path) -> None:
        announce()
        flags = ("--target", folder, "--only-binary=:all:", "--compile-bytecode", *BY_HASH)
        uv(python, "pip", "install", *flags, "--requirements=-", lines=[lock.read_text()])

    if (asked := capture([python, "-Sc", _ASK_FOR_THE_ABI])).returncode:
        raise LeaklabError(f"{python}: does not run as a Python.")
    with cache.in_use():
        return cache.cached("tools", hash_value([hash_file(lock), asked.stdout])[:16], install)
