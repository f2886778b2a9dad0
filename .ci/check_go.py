"""Run gofmt and go vet on each case's Go code, with the Go and the modules of its own lock."""

import dataclasses
import sys
from pathlib import Path

from leaklab.cases.archive import load_cases
from leaklab.cases.folder import CaseFolder
from leaklab.cases.recipes import Build
from leaklab.engine.spec import RunSpec
from leaklab.engine.workspaces import cache_build
from leaklab.environments.lockfile import read_lock
from leaklab.errors import LeaklabError

# go vet needs the compiler settings that build.sh exports. gofmt -d exits with 0 whatever it finds.
# Go's cache holds cgo's output with the paths of an earlier build, which go vet would open. A file
# that names this folder makes the package a new one.
CHECKS = """
printf 'package main\\n\\n// %s\\n' "$PWD" > vetted.go
. ./build.sh && ! gofmt -d *.go 2>&1 | grep . && go vet .
"""


def check(folder: CaseFolder) -> None:
    arm = next(iter(folder.case.arms))
    case = folder.case.model_copy(update={"build": Build(command=("sh", "-c", CHECKS))})
    lock = read_lock(folder, case.environment_of(arm))
    spec = RunSpec(dataclasses.replace(folder, case=case), "llvm", "quick", arm, 1, lock)
    cache_build(spec)


if __name__ == "__main__":
    for folder in load_cases(sorted({str(path.parent) for path in Path("repros").glob("*/*.go")})):
        try:
            check(folder)
        except LeaklabError as error:
            sys.exit(f"{folder.path}: {error}")
        print(f"{folder.name}: gofmt and go vet found nothing")
