"""Run inside the measured interpreter, with CPython 3.6 or later and its standard library."""
