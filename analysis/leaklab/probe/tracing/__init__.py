"""What runs in the traced interpreter: CPython 3.6 or later, with memray where it can be had."""
