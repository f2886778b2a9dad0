"""Describe what is measured, whether it comes from a case folder, a script or a test."""
