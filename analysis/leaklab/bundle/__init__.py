"""Carry cases to a machine that has no network, and measure them there."""

DEFAULT_BUNDLE = "leaklab-bundle.pyz"
MANIFEST, EXPERIMENTS, CASES = "leaklab-bundle.json", "experiments.pickle", "cases"
