import awkward as ak
import numba

WORDS = ak.Array([f"word {n}" for n in range(50)])


@numba.njit
def letters(words: ak.Array) -> int:
    total = 0
    for word in words:
        total += len(word)
    return total


letters(WORDS)  # Compiles it.


def step() -> int:
    return letters(WORDS)
