"""Decide which runs a call of the workflow needs, and where they run."""
