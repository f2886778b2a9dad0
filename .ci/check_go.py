"""Run gofmt and go vet on each case's Go code, with the Go and the modules of its own lock."""

import dataclasses
import sys
from pathlib import Path

from leaklab.environments.lockfile import read_lock
from leaklab.errors import LeaklabError
from leaklab.experiment.cases.archive import load_cases
from leaklab.experiment.cases.folder import CaseFolder
from leaklab.experiment.cases.recipes import Build
from leaklab.runner.cases import CaseExperiment
from leaklab.runner.setup.building import built_variables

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
    locks = {name: read_lock(folder, case.environment_of(name)) for name in case.arms}
    source = CaseExperiment(dataclasses.replace(folder, case=case), "llvm", "quick", locks)
    request = next(run.request for run in source.runs() if run.arm == arm)
    with source.workspace_of(request) as workspace:
        built_variables(request, workspace, {"PATH": ""}, lambda *_: None)


if __name__ == "__main__":
    for folder in load_cases(sorted({str(path.parent) for path in Path("repros").glob("*/*.go")})):
        try:
            check(folder)
        except LeaklabError as error:
            sys.exit(f"{folder.path}: {error}")
        print(f"{folder.name}: gofmt and go vet found nothing")
