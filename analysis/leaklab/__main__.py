"""Run the command line as `python -m leaklab`."""

import sys

from leaklab.commands import main

sys.exit(main())
