"""Rank many arms of one script: `leaklab compare`."""
