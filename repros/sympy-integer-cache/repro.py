import itertools

import sympy

numbers = itertools.count(10**6)


def step() -> int:
    return sum(sympy.Integer(next(numbers)).is_even for _ in range(100))
