"""What runs in the measured interpreter: CPython 3.6 or later, and its standard library."""
