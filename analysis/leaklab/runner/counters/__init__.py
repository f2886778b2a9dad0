"""Read the counters that are seen from outside the measured process, one source to a module."""
