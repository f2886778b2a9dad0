"""List the packages that a run had."""

from pathlib import Path

from leaklab.environments.lockfile import Lock
from leaklab.environments.pypi import wheel_name
from leaklab.measure.host import installed_packages
from leaklab.measure.result import Package


def packages_of(environment: Lock | Path) -> tuple[Package, ...]:
    if isinstance(environment, Path):
        return tuple(map(Package.model_validate, installed_packages(environment)))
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
