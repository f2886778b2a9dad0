"""Print tables in the terminal."""

import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

PIPED_WIDTH, UNWRAPPED_WIDTH = 120, 4000


def print_table(
    headers: Sequence[str], rows: Iterable[Sequence[str | Text]], *, wraps: bool = True
) -> None:
    """Print a table in which the user's text is never taken for markup.

    Unless it `wraps`, each row is one line, however long.
    """
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(entry) if isinstance(entry, str) else entry for entry in row))
    width = None if sys.stdout.isatty() else PIPED_WIDTH
    console = Console(width=width if wraps else UNWRAPPED_WIDTH)
    with console.capture() as capture:
        console.print(table)
    head, rule, *body = (line.rstrip() for line in capture.get().splitlines())
    print(head, rule if wraps else rule[: Console(width=width).width], *body, sep="\n")
