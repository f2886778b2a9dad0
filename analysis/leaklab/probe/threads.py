"""Give threads that are just ending the time to do so, before a sample counts them."""

import os
from contextlib import suppress
from time import sleep

# New threads get so many pauses to end. They are counted, so a busy machine gives them longer.
PAUSES, PAUSE_S = 20, 0.0005


class EndingThreads:
    """A cancelled timer needs the GIL to end, and a joined thread lives on for a moment.

    The probe waits here, since it keeps the GIL during a sample. For a program that is not stepped
    by the probe, the supervisor does.
    """

    def __init__(self, pid: int) -> None:
        self.folder, self.known = f"/proc/{pid}/task", 0

    def wait(self) -> None:
        """Return once the process has no more threads than at the last call, or time is up."""
        with suppress(OSError):
            for _ in range(PAUSES):
                # The folder has a link for each thread, and reading that needs no descriptor.
                if os.stat(self.folder).st_nlink <= self.known:
                    break
                sleep(PAUSE_S)
            self.known = os.stat(self.folder).st_nlink
