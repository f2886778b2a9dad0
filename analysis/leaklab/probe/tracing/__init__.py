"""Trace allocations inside the measured interpreter, with memray where it can be had."""
