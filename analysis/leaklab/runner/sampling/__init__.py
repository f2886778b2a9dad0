"""Decide when each kind of program is sampled, and record its samples."""
