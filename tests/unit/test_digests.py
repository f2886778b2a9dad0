"""What a step returns is compared by its content."""

import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import threading
import types
import uuid

import numpy as np
import pandas as pd
import pytest

from leaklab.probe.digests import digest

Colour = enum.Enum("Colour", ["red", "green"])
Point = dataclasses.make_dataclass("Point", ["_x"], slots=True)


class Plain:
    def __init__(self, value):
        self.value, self.me = value, self


class Slotted:
    __slots__ = ("_value",)

    def __init__(self, value):
        self._value = value

    value = property(lambda self: self._value)


def one_of_many(n, filler):
    return [filler] * 501 + [type(filler)(n)] + [filler] * 499


MAKERS = {
    "dataclass": Point,
    "object with a cycle": Plain,
    "slots behind a property": Slotted,
    "namespace": lambda n: types.SimpleNamespace(a=[{"b": (n,)}]),
    "object as a key": lambda n: {Plain(n): 1, Plain(7): 2},
    "Decimal": decimal.Decimal,
    "Fraction": lambda n: fractions.Fraction(1, n),
    "date": lambda n: datetime.date(2026, 1, n),
    "Timestamp": lambda n: pd.Timestamp(2026, 1, n),
    "timedelta": datetime.timedelta,
    "UUID": lambda n: uuid.UUID(int=n),
    "enum": Colour,
    "exception": ValueError,
    "deque": lambda n: collections.deque([n]),
    "one text of many": lambda n: one_of_many(n, "a"),
    "one float of many": lambda n: one_of_many(n, 0.0),
    "array beside a NaN": lambda n: np.array([np.nan, *one_of_many(n, 0.0)]),
    "DataFrame's number": lambda n: pd.DataFrame({"a": one_of_many(n, 0), "b": "x"}),
    "DataFrame's text": lambda n: pd.DataFrame({"a": 1, "b": one_of_many(n, "a")}),
    "DataFrame's date": lambda n: pd.DataFrame({"a": pd.to_datetime([f"2026-01-0{n}"])}),
    "DataFrame's column": lambda n: pd.DataFrame({f"c{n}": [1]}),
    "Series' index": lambda n: pd.Series([1], index=[n]),
    "categories": lambda n: pd.Series([f"c{n}"], dtype="category"),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_equal_values_have_one_digest_and_others_another(kind):
    one, same, other = map(digest, map(MAKERS[kind], (1, 1, 2)))
    assert one == same != other
    assert one["left_out"] == ""


class Caching:
    def __init__(self, cache):
        self.value, self._cache = 1, cache


@pytest.mark.parametrize(
    ("value", "left_out"),
    [
        ({"a": threading.Lock()}, "objects of the type lock"),
        (iter([1]), "objects of the type list_iterator"),
        (Caching([]), "the private attributes of Caching"),
        ([*range(100_001)], "all but the first 100,000 values"),
    ],
)
def test_what_a_digest_does_not_cover_is_named(value, left_out):
    assert digest(value)["left_out"] == left_out


def test_a_change_to_a_private_cache_is_no_change_of_output():
    assert digest(Caching([1, 2])) == digest(Caching(None))
