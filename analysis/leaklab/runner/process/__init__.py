"""Supervise a process tree: when it is sampled, and what ends it."""
