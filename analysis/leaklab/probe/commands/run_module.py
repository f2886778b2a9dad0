"""Do what `python -m MODULE` does, as a script that the probe can run."""

import os
import runpy
import sys

if __name__ == "__main__":
    sys.path[0] = os.getcwd()
    del sys.argv[0]
    runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
