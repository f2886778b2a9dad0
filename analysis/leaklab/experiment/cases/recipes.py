"""Define the parts of a case.yaml that make an arm: its packages, patches and builds."""

import re
from typing import Annotated, Any, Self

from packaging.requirements import InvalidRequirement, Requirement
from pydantic import Discriminator, Field, StringConstraints, Tag, field_validator, model_validator

from leaklab.experiment.cases.fields import (
    AnyCase,
    Duration,
    InnerPath,
    Name,
    Record,
    Size,
    Text,
    Variables,
)


class Limits(Record):
    """Past one of these, the whole process tree is ended."""

    memory: Size = 2 * 2**30
    processes: int = Field(default=32, ge=1)
    time: Duration = 600


class BuildLimits(Limits):
    """Past one of these, the build is ended."""

    memory: Size = 4 * 2**30
    processes: int = Field(default=256, ge=1)
    time: Duration = 1800


class Build(Record):
    """A build is made once for each environment, target and set of patches, and then cached."""

    command: tuple[str, ...] = Field(min_length=1)
    """It runs in a copy of the case's folder, and writes to $LEAKLAB_BUILT or $LEAKLAB_PATCHED."""
    limits: BuildLimits = BuildLimits()


class Environment(Record):
    python: Text | None = None
    """This Python version comes from conda-forge, such as 3.11. A command may need none."""
    conda: tuple[Text, ...] = ()
    """These packages come from conda-forge, and are written as match specs."""
    pip: tuple[Text, ...] = ()
    """These packages come from PyPI, and are written as requirements."""
    wheels: tuple[Text, ...] = ()
    """These wheels lie in the case's wheels/ folder."""
    go: tuple[Text, ...] = ()
    """These Go modules, as path@version, are for the build. They bring Go from conda-forge."""
    cuda: Annotated[str, StringConstraints(pattern=r"^\d+\.\d+$")] | None = None
    """conda packages are chosen for this CUDA version, such as 12.9. Locking needs no GPU."""
    build: Build | None = None
    """This build completes the environment for each arm in it, before the arm's own build."""
    patch_build: Build | None = None
    """This build compiles the C or C++ files that an arm patches, from $LEAKLAB_PATCHED_FILES."""
    extra: Name | None = None
    """Arms in this environment are run only when this extra is turned on."""
    carry: tuple[Text, ...] | None = None
    """In a bundle, the machine's Python may stand in for it, given these of its pip packages."""
    interpreter: Text | None = None
    """This installed interpreter is used as it is, in place of python, conda and pip."""
    variables: Variables = Field(default_factory=dict)

    @field_validator("pip")
    @classmethod
    def _from_the_index(cls, requirements: tuple[str, ...]) -> tuple[str, ...]:
        for text in requirements:
            try:
                has_url = Requirement(text).url is not None
            except InvalidRequirement:
                raise ValueError(f"{text!r} is not a requirement; write name==1.2") from None
            if has_url:
                raise ValueError(f"{text!r} has a URL, which a lock cannot hold; write name==1.2")
        return requirements

    @field_validator("go")
    @classmethod
    def _with_versions(cls, modules: tuple[str, ...]) -> tuple[str, ...]:
        for text in modules:
            if not re.fullmatch(r"\w[\w.~/-]*@\w[\w.+-]*", text, re.ASCII):
                raise ValueError(f"{text!r} is not a module and version; write host/name@v1.2.3")
        return modules

    @property
    def has_python(self) -> bool:
        return bool(self.python or self.interpreter)

    @property
    def go_paths(self) -> list[str]:
        return [module.partition("@")[0] for module in self.go]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.interpreter and (self.python or self.conda or self.pip or self.wheels or self.go):
            raise ValueError("an interpreter is used as it is; remove python and the packages")
        if not self.has_python and (self.pip or self.wheels or not (self.conda or self.go)):
            raise ValueError("give either python (a version) or interpreter (a path)")
        return self


class Edit(Record):
    find: Annotated[str, StringConstraints(min_length=1)]
    """This text must stand in exactly one place in the file."""
    replace: str

    @field_validator("replace", mode="before")
    @classmethod
    def _bare_key_deletes(cls, value: Any) -> Any:
        return "" if value is None else value


class Patch(Record):
    """A patch is the name of a patch file in the case's folder, or else has these keys."""

    package: Text
    """This is the name that a Python package is imported by, or a Go module's path."""
    file: InnerPath
    """This is the path of the file to change, within the package."""
    sha256: Annotated[str, AnyCase]
    """This is the hash of the file before the edits. Any other file is refused."""
    edits: tuple[Edit, ...]
    """These are made in order. An empty list makes a control, with the same copy and build."""

    @field_validator("sha256")
    @classmethod
    def _is_a_hash(cls, sha256: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{64}", sha256):
            raise ValueError("is not a SHA-256; give the 64 digits that sha256sum prints")
        return sha256


PatchOrFile = Annotated[
    Annotated[Patch, Tag("[edits]")] | Annotated[InnerPath, Tag("[file]")],
    Discriminator(lambda value: "[file]" if isinstance(value, str) else "[edits]"),
]
