"""Run actionlint, from conda-forge, on the GitHub Actions workflows."""

import subprocess
import sys
from pathlib import Path

from leaklab.environments import cache
from leaklab.environments.build import interpreter_for, solve
from leaklab.experiment.cases.recipes import Environment

if __name__ == "__main__":
    with cache.in_use():
        lock = solve(Environment(conda=("actionlint 1.7.7.*",)), Path())
        actionlint = interpreter_for(lock, Path()).with_name("actionlint")
        workflows = Path(".github/workflows").glob("*.yml")
        sys.exit(subprocess.run([actionlint, *workflows], check=False).returncode)
