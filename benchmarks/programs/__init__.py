"""Small programs whose truth is known from how they are written.

Each is a function that does its set-up and returns its step. None imports leaklab.
"""

from programs import caches, clean, exam, leaking, mixed, published, unseen
from programs.catalogue import GROUPS, PROGRAMS, Draw, build, names_in

__all__ = ["GROUPS", "PROGRAMS", "Draw", "build", "names_in"]
__all__ += ["caches", "clean", "exam", "leaking", "mixed", "published", "unseen"]
