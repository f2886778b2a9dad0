from pathlib import Path

import ujson

DOCUMENT = {"readings": list(range(500))}


def step() -> str:
    with Path(__file__).open() as unwritable:
        try:
            ujson.dump(DOCUMENT, unwritable)
        except OSError as error:
            return str(error)
    raise AssertionError("the write was meant to fail")
