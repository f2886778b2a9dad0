"""Start pytest in the measured process, with one test whose call is the probe's step."""

import json
import os
import sys
from pathlib import Path
from typing import Any


def leaklab_host(run: Any) -> None:
    """Run pytest as the plan in the first argument says, and end the process."""
    plan = json.loads(Path(sys.argv[1]).read_bytes())
    sys.path[:] = plan["path"]
    import pytest

    from leaklab.plugin.first_pass import FirstPass
    from leaklab.plugin.repeating import Repeater

    host = FirstPass(plan) if "tests" in plan else Repeater(plan, run)
    os._exit(pytest.main(plan["argv"], plugins=[host]))


if __name__ == "__main__":  # the first pass over a suite, which has no probe
    leaklab_host(None)
