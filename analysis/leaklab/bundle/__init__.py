"""Carry cases to a machine that has no network, and measure them there."""

DEFAULT_BUNDLE = "leaklab-bundle.pyz"
MANIFEST, CASES = "leaklab-bundle.json", "cases"
