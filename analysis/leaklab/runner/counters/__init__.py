"""The counters that are read from outside the measured process, one module for each source."""
