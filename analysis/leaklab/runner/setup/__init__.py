"""Prepare the folders, variables, builds and inputs of a run."""
