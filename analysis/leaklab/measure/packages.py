"""List the packages that a run had."""

import json
import subprocess
from pathlib import Path

from leaklab.environments.lockfile import Lock
from leaklab.environments.pypi import wheel_name
from leaklab.measure.result import Package

_ASK_THE_INTERPRETER = """
import json, platform
found = {"python": platform.python_version()}
try:
    from importlib import metadata
    found.update((d.metadata["Name"].lower(), d.version) for d in metadata.distributions())
finally:
    print(json.dumps(found))
"""


def packages_of(environment: Lock | Path) -> tuple[Package, ...]:
    if isinstance(environment, Path):
        return _installed(environment)
    return (
        *(
            Package(
                source="conda", name=p.name, version=p.version, build=p.build, sha256=(p.sha256,)
            )
            for p in environment.conda
        ),
        *(
            Package(source="pip", name=p.name, version=p.version, sha256=p.sha256)
            for p in environment.pip
        ),
        *(
            Package(
                source="pip",
                name=wheel_name(Path(w.file)),
                version=Path(w.file).name.split("-")[1],
                sha256=(w.sha256,),
            )
            for w in environment.wheels
        ),
        *(
            Package(source="go", name=m.path, version=m.version, sha256=(m.sum,))
            for m in environment.go
            if m.sum
        ),
    )


def _installed(python: Path) -> tuple[Package, ...]:
    try:
        answer = subprocess.run(
            [python, "-c", _ASK_THE_INTERPRETER],
            cwd="/",
            capture_output=True,
            check=False,
            timeout=60,
        )
        versions = json.loads(answer.stdout)
    except (OSError, ValueError, subprocess.SubprocessError):
        return ()  # the run itself fails, and says why
    return tuple(
        Package(source="installed", name=n, version=v) for n, v in sorted(versions.items())
    )
