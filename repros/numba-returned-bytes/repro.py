import numba

TEXT = "tensor " * 100


@numba.njit
def encoded(text: str) -> bytes:
    return text._to_bytes()


encoded(TEXT)  # Compiles it.


def step() -> int:
    return len(encoded(TEXT))
