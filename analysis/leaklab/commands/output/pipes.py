"""Let the work go on when the reader of the output leaves, as `head` does."""

import io
import os
import stat
from contextlib import suppress
from typing import Any, TextIO


class _Pipe(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def ignore_broken_pipe(stream: TextIO) -> TextIO:
    """Return a stream that drops its output once the pipe's reader has gone."""
    with suppress(OSError, AttributeError):  # it is closed, or no file
        if stat.S_ISFIFO(os.fstat(stream.fileno()).st_mode):
            pipe = io.BufferedWriter(_Pipe(stream.fileno(), "w", closefd=False))
            return io.TextIOWrapper(pipe, stream.encoding, stream.errors, line_buffering=True)
    return stream
