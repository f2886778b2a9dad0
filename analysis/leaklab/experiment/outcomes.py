"""The verdicts that a case may expect."""

from typing import Literal

DecidedVerdict = Literal[
    "fixed", "reduced", "not-fixed", "regressed", "not-reproduced", "breaks-behaviour"
]
