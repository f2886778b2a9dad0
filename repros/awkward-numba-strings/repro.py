import os

import awkward as ak
import numba

ITERATES = "ITERATE" in os.environ
WORDS = ak.Array([f"word {n}" for n in range(50)])


@numba.njit
def letters(words: ak.Array) -> int:
    total = 0
    if ITERATES:
        for word in words:
            total += len(word)
    else:
        for index in range(len(words)):
            total += len(words[index])
    return total


letters(WORDS)  # Compiles it.


def step() -> int:
    letters._types_active_call.clear()  # Numba's own leak, which is not this bug.
    return letters(WORDS)
