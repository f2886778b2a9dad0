"""Small programs whose truth is known from how they are written.

Each is a function that does its set-up and returns its step. None imports leaklab.
"""

from programs import clean, leaking
from programs.catalogue import PROGRAMS, Draw, Program, build

__all__ = ["PROGRAMS", "Draw", "Program", "build", "clean", "leaking"]
