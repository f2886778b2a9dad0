"""Say where the script stands when the supervisor asks, even if native code has the GIL."""

import faulthandler
import os
import signal
from typing import Any, List

# A real-time signal, which programs hardly use.
STACK_SIGNAL = 61
AWAITED: List[Any] = [None]
"""The step's coroutine, while it runs."""


def answer_on(descriptor: int) -> None:
    """Write the script's stack to this descriptor whenever the signal arrives."""

    def write_awaited(*_: object) -> None:
        lines, coroutine = [], AWAITED[0]
        while getattr(coroutine, "cr_frame", None) and not coroutine.cr_running:
            code, line = coroutine.cr_code, coroutine.cr_frame.f_lineno
            lines.append(f'  File "{code.co_filename}", line {line} in {code.co_name}\n')
            coroutine = coroutine.cr_await
        if lines:
            os.write(descriptor, "".join(["Awaiting\n", *lines[::-1]]).encode(errors="replace"))

    signal.signal(STACK_SIGNAL, write_awaited)
    # The frames of a thread that runs meanwhile cannot be read safely.
    faulthandler.register(STACK_SIGNAL, descriptor, all_threads=False, chain=True)
