import sys

from leaklab.commands import main

sys.exit(main())
